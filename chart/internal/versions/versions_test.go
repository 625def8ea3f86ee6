package versions

import (
	"errors"
	"slices"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart/remote"
)

func TestPick(t *testing.T) {
	available := []string{"1.2.0", "junk", "1.10.0", "1.11.0-rc.1", "v2.0.0", "3.0.0-rc.1", "1.2", "1.2.5", "0.9.0+a", "0.9.0+b"}
	for want, picked := range map[string]string{
		"": "v2.0.0", "^1.0.0": "1.10.0", "2.0.0": "v2.0.0", "1.2": "1.2", "1.2.x": "1.2.5",
		">=0.0.0-0": "3.0.0-rc.1", "1.11.0-rc.1": "1.11.0-rc.1", "0.9.0+b": "0.9.0+b", "0.9.0+c": "", "4": "",
	} {
		if got, err := Pick("web", available, want); got != picked || (err == nil) != (picked != "") {
			t.Errorf("Pick(%q) = %q, %v; want %q", want, got, err, picked)
		}
	}
	if _, err := Pick("web", available, "one point two"); !errors.As(err, new(*remote.ReferenceError)) {
		t.Errorf("a range that is none: %v", err)
	}
}

func TestNearestSurroundsTheVersion(t *testing.T) {
	_, err := Pick("web", []string{"1.0.0", "2.0.0", "3.0.0", "4.0.0", "6.0.0", "7.0.0", "8.0.0", "9.0.0"}, "~5.1.x")
	missing, _ := errors.AsType[*remote.VersionNotFoundError](err)
	if want := []string{"7.0.0", "6.0.0", "4.0.0", "3.0.0", "2.0.0"}; missing == nil || !slices.Equal(missing.Nearest, want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestCovers(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"v2.1.0", "2.1"}: true, {"2.1", "2.1.7"}: true, {"v2", "2.1.7"}: true,
		{"2.1", "2.10.0"}: false, {"2.1.0", "2.1.7"}: false, {"2.1.0-rc", "2.1.0-rc.1"}: false, {"2.1.0+a", "2.1.0+b"}: false,
	} {
		if got := Covers(pair[0], pair[1]); got != want {
			t.Errorf("%q: got %v", pair, got)
		}
	}
}
