package settings

import (
	"errors"
	"strings"
	"testing"
	"time"

	"evenflow/internal/endpoint"
	"evenflow/pacer"
)

func TestSenselessSettingsAreRefusedByName(t *testing.T) {
	for _, c := range []struct {
		key, cause string
		change     func(*Config)
	}{
		{"rate", "out of range", func(c *Config) { c.Rate = 7999 }},
		{"rate", "out of range", func(c *Config) { c.Rate = 11e9 }},
		{"buffer", "too little", func(c *Config) { c.Buffer = pacer.Depth{} }},
		{"buffer", "too large", func(c *Config) { c.Buffer.Time = 2 * time.Hour }},
		{"burst", "too large", func(c *Config) { c.Burst.Size = 3e9 }},
		{"precision", "eco, normal or max", func(c *Config) { c.Precision = "best" }},
		{"outputs", "no host", func(c *Config) { c.Outputs = []string{"udp://:7000"} }},
		{"outputs", "loops back", func(c *Config) { c.Outputs = []string{"udp://localhost:5000"} }},
		{"outputs", "twice", func(c *Config) { c.Outputs = append(c.Outputs, c.Outputs[0]) }},
		{"outputs", "from 1 to", func(c *Config) { c.Outputs = nil }},
	} {
		config := Defaults()
		config.Input, config.Outputs, config.Rate = "udp://:5000", []string{"udp://127.0.0.1:7000"}, 1e6
		c.change(&config)
		_, err := config.Check()
		fault, ok := errors.AsType[*endpoint.SettingError](err)
		if !ok || fault.Key != c.key || !strings.Contains(fault.Error(), c.cause) {
			t.Errorf("got %v, want a fault in %s that says %q", fault, c.key, c.cause)
		}
	}
}
