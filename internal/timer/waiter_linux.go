package timer

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"evenflow/pacer"
)

const (
	// sleepTolerance covers an ordinary wake-up from a kernel timer.
	sleepTolerance = 250 * time.Microsecond
	// widestMargin caps the spin. Later wake-ups are the host taking the CPU
	// away, which it does to a spinning thread too.
	widestMargin = 100 * time.Microsecond
	// A wait shorter than shortWait is hidden from the Go scheduler, which
	// would otherwise hand the thread's P away and wake threads to do so.
	shortWait = 5 * time.Millisecond

	alarmToken = -1
)

// Source is something that can be ready to read: a file descriptor.
type Source int

// Waiter sleeps until an instant or until a source is ready. It uses a timerfd,
// which has no timer slack and so works the same on any thread.
type Waiter struct {
	epoll, alarm int
	alarmAt      pacer.Time
	events       [64]unix.EpollEvent
	ready        [64]int32
}

// NewWaiter returns a waiter that watches nothing yet.
func NewWaiter() (*Waiter, error) {
	w := &Waiter{alarm: -1, alarmAt: pacer.Never}
	var err error
	if w.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, fmt.Errorf("create an epoll instance: %w", err)
	}
	if w.alarm, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC); err == nil {
		// Edge-triggered, so that an expiry is reported once and need not be read.
		err = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, w.alarm, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: alarmToken})
	}
	if err != nil {
		w.Close()
		return nil, fmt.Errorf("create a timer: %w", err)
	}
	return w, nil
}

// Watch reports token from now on whenever s is ready. A token is not negative.
func (w *Waiter) Watch(s Source, token int32) error {
	return unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, int(s), &unix.EpollEvent{Events: unix.EPOLLIN, Fd: token})
}

// Forget stops watching s.
func (w *Waiter) Forget(s Source) { _ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_DEL, int(s), nil) }

// Wait returns the tokens of ready sources, valid until the next call. With
// none ready it sleeps until the given time, though a signal may end it sooner.
func (w *Waiter) Wait(now, until pacer.Time) []int32 {
	timeout := 0
	if until > now {
		timeout = -1
		w.setAlarm(now, until)
	}
	var n uintptr
	var errno unix.Errno
	if until.Sub(now) < shortWait {
		n, _, errno = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(w.epoll), uintptr(unsafe.Pointer(&w.events)), uintptr(len(w.events)), uintptr(timeout), 0, 0)
	} else {
		n, _, errno = unix.Syscall6(unix.SYS_EPOLL_PWAIT, uintptr(w.epoll), uintptr(unsafe.Pointer(&w.events)), uintptr(len(w.events)), uintptr(timeout), 0, 0)
	}
	if errno != 0 {
		return nil
	}
	ready := w.ready[:0]
	for _, event := range w.events[:n] {
		if event.Fd == alarmToken {
			w.alarmAt = pacer.Never
		} else {
			ready = append(ready, event.Fd)
		}
	}
	return ready
}

func (w *Waiter) setAlarm(now, at pacer.Time) {
	if at == w.alarmAt {
		return
	}
	w.alarmAt = at
	var spec unix.ItimerSpec // zero disarms
	if at != pacer.Never {
		spec.Value = unix.NsecToTimespec(int64(at - now))
	}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(w.alarm), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

// Close releases the waiter's descriptors.
func (w *Waiter) Close() {
	_ = unix.Close(w.alarm)
	_ = unix.Close(w.epoll)
}

// Nap gives up the CPU for a moment. A shorter sleep might not, on a real-time thread.
func Nap() { _ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil) }

// Wakeup is an eventfd: a source that any goroutine can make ready.
type Wakeup struct{ fd int }

// NewWakeup returns a wake-up that is not signalled.
func NewWakeup() (*Wakeup, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("create an eventfd: %w", err)
	}
	return &Wakeup{fd}, nil
}

// Source returns what to watch.
func (w *Wakeup) Source() Source { return Source(w.fd) }

// Signal makes the wake-up ready until it is cleared.
func (w *Wakeup) Signal() { w.transfer(unix.SYS_WRITE) }

// Clear undoes every Signal so far.
func (w *Wakeup) Clear() { w.transfer(unix.SYS_READ) }

// transfer can only fail with EAGAIN, which means that the eventfd is already as wanted.
func (w *Wakeup) transfer(call uintptr) {
	count := uint64(1)
	_, _, _ = unix.RawSyscall(call, uintptr(w.fd), uintptr(unsafe.Pointer(&count)), unsafe.Sizeof(count))
}

// Close releases the wake-up, which must not be signalled afterwards.
func (w *Wakeup) Close() { _ = unix.Close(w.fd) }
