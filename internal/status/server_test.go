package status

import (
	"net/http/httptest"
	"testing"
)

func TestHealthAsksOfTheStreamsOnlyOnRequest(t *testing.T) {
	snapshot := Snapshot{Alive: true, Streams: []View{{Name: "good", State: Good, Out: 1}, {Name: "filling", State: Filling, Out: 1}, {Name: "down", State: Down, Out: 1}}}
	for query, want := range map[string]int{
		"": 200, "require=sending": 503, "require=sending&stream=good&stream=filling": 200, "require=good&stream=filling": 503,
		"require=good&stream=good": 200, "stream=none": 404, "require=perfect": 400,
	} {
		answer := httptest.NewRecorder()
		if health(answer, httptest.NewRequest("GET", "/healthz?"+query, nil), snapshot); answer.Code != want {
			t.Errorf("%s: got %d, want %d", query, answer.Code, want)
		}
	}
	answer := httptest.NewRecorder()
	if health(answer, httptest.NewRequest("GET", "/healthz", nil), Snapshot{}); answer.Code != 503 {
		t.Errorf("a stuck daemon answers %d", answer.Code)
	}
}
