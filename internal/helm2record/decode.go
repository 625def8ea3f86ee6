// Package helm2record decodes the release records that Tiller wrote.
package helm2record

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/release"
)

// maxSize limits an unpacked record, which Tiller had to fit into 1 MiB packed.
const maxSize = 64 << 20

// Helm 2's enums by number, in Helm 3's words.
var (
	statuses = []string{"unknown", "deployed", "uninstalled", "superseded", "failed", "uninstalling",
		"pending-install", "pending-upgrade", "pending-rollback"}
	events = []string{"unknown", "pre-install", "post-install", "pre-delete", "post-delete", "pre-upgrade",
		"post-upgrade", "pre-rollback", "post-rollback", "test", "test", "crd-install"}
	deletePolicies = []string{"hook-succeeded", "hook-failed", "before-hook-creation"}
	testPhases     = []string{"Unknown", "Succeeded", "Failed", "Running"}
)

// Decode reads the payload of a Helm 2 record, base64 of gzip of protobuf, as a
// Helm 3 record with the same revision, manifest, values and hooks. Subcharts
// are left out, as in every Helm 3 record. The name is not validated: Helm 2
// allowed some that Helm 3 does not.
func Decode(payload []byte) (*release.Release, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, payload)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(data, []byte("\x1f\x8b\x08")) {
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = io.ReadAll(io.LimitReader(unzipped, maxSize+1))
		}
		if err != nil {
			return nil, fmt.Errorf("unpacking: %w", err)
		}
	}
	if len(data) > maxSize {
		return nil, &release.TooLargeError{Limit: maxSize}
	}
	r := readRelease(message{err: &err}.parse(data))
	if err != nil {
		return nil, err
	}
	if r.Name == "" || r.Revision < 1 {
		return nil, errors.New("not a Helm 2 record: it has no name or no revision")
	}
	return r, nil
}

func readRelease(m message) *release.Release {
	info := m.message(2)
	status := info.message(1)
	r := &release.Release{
		Key:           release.Key{Name: m.string(1), Namespace: m.string(8)},
		Revision:      m.int(7),
		Status:        release.Status(m.enum("status", statuses, int64(status.int(1)))),
		Notes:         status.string(4),
		FirstDeployed: info.time(2),
		LastDeployed:  info.time(3),
		Deleted:       info.time(4),
		Description:   info.string(5),
		Chart:         readChart(m.message(3)),
		Values:        readValues(m.message(4), "the release's values"),
		Manifest:      m.string(5),
	}
	tests := map[string]release.HookRun{}
	status.message(5).each(3, func(run message) {
		tests[run.string(1)] = release.HookRun{StartedAt: run.time(4), CompletedAt: run.time(5),
			Phase: m.enum("test result", testPhases, int64(run.int(2)))}
	})
	m.each(6, func(h message) {
		hook := release.Hook{Name: h.string(1), Kind: h.string(2), Path: h.string(3), Manifest: h.string(4), Weight: h.int(7)}
		for _, event := range h.numbers(5) {
			if name := m.enum("hook event", events, event); !slices.Contains(hook.Events, name) {
				hook.Events = append(hook.Events, name)
			}
		}
		for _, policy := range h.numbers(8) {
			hook.DeletePolicies = append(hook.DeletePolicies, m.enum("hook delete policy", deletePolicies, policy))
		}
		if slices.Contains(hook.Events, "test") {
			hook.LastRun = tests[hook.Name]
		}
		r.Hooks = append(r.Hooks, hook)
	})
	return r
}

func readChart(m message) release.Chart {
	content := release.Content{Values: readValues(m.message(4), "the chart's values")}
	m.each(2, func(f message) {
		content.Templates = append(content.Templates, chart.File{Name: f.string(1), Data: f.bytes(2)})
	})
	m.each(5, func(f message) {
		content.Files = append(content.Files, chart.File{Name: f.string(1), Data: f.bytes(2)})
	})
	return release.NewChart(readMetadata(m.message(1)), content)
}

func readMetadata(m message) chart.Metadata {
	metadata := chart.Metadata{
		Name: m.string(1), Home: m.string(2), Sources: m.strings(3), Version: m.string(4), Description: m.string(5),
		Keywords: m.strings(6), Icon: m.string(9), APIVersion: cmp.Or(m.string(10), "v1"), Condition: m.string(11),
		Tags: m.string(12), AppVersion: m.string(13), Deprecated: m.int(14) != 0, KubeVersion: m.string(17),
		Type: "application",
	}
	m.each(7, func(person message) {
		metadata.Maintainers = append(metadata.Maintainers, chart.Maintainer{Name: person.string(1), Email: person.string(2), URL: person.string(3)})
	})
	m.each(16, func(entry message) {
		if metadata.Annotations == nil {
			metadata.Annotations = map[string]string{}
		}
		metadata.Annotations[entry.string(1)] = entry.string(2)
	})
	return metadata
}

func readValues(config message, what string) map[string]any {
	tree, err := yamltree.Decode(config.bytes(1), yamltree.Floats)
	values, isMap := tree.(map[string]any)
	if err != nil {
		config.fail("%s: %w", what, err)
	} else if tree != nil && !isMap {
		config.fail("%s are not a map", what)
	}
	if len(values) == 0 {
		return nil
	}
	return values
}

// Status translates the STATUS label of a record.
func Status(label string) release.Status {
	switch word := strings.ReplaceAll(strings.ToLower(label), "_", "-"); {
	case word == "deleted":
		return release.Uninstalled
	case word == "deleting":
		return release.Uninstalling
	case slices.Contains(statuses, word):
		return release.Status(word)
	}
	return release.Unknown
}
