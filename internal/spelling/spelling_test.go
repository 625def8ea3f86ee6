package spelling

import (
	"slices"
	"testing"
)

func TestNearest(t *testing.T) {
	names := []string{"redis-cluster", "redis", "nginx", "postgresql", "web"}
	for word, want := range map[string][]string{
		"reids":     {"redis"},
		"Redis":     {"redis", "redis-cluster"},
		"postgesql": {"postgresql"},
		"wbe":       {"web"},
		"kafka":     nil,
	} {
		if got := Nearest(word, names, 3); !slices.Equal(got, want) {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
