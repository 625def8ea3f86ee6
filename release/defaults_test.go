package release_test

import (
	"reflect"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
)

func TestAllValues(t *testing.T) {
	type tree = map[string]any
	r := release.Release{
		Chart:  release.NewChart(chart.Metadata{Name: "web"}, release.Content{Values: tree{"image": tree{"name": "web", "tag": "1"}, "probe": tree{"path": "/"}}}),
		Values: tree{"image": tree{"tag": "2"}, "probe": nil, "extra": nil},
	}
	got, err := r.AllValues()
	if want := (tree{"image": tree{"name": "web", "tag": "2"}, "extra": nil}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
