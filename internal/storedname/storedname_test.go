package storedname_test

import (
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/storedname"
)

func TestNames(t *testing.T) {
	const release = "web.v2"
	for want, got := range map[string]string{
		"sh.helm.release.v1.web.v2.v10":    storedname.Record(release, 10),
		"fairlead.part.v1.web.v2.0a1b-3.0": storedname.Part(release, "0a1b-3.0"),
		"fairlead.lock.v1.web.v2":          storedname.Lock(release),
		"fairlead.failures.v1.web.v2":      storedname.Failures(release),
	} {
		if of := storedname.Release(got); got != want || of != release {
			t.Errorf("got %s, of the release %q; want %s", got, of, want)
		}
	}
	for _, other := range []string{"web", "sh.helm.release.v1.web", "fairlead.part.v1.web", "my.fairlead.lock.v1.web"} {
		if of := storedname.Release(other); of != "" {
			t.Errorf("%s is taken for a name of the release %q", other, of)
		}
	}
}
