package release

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

func (r *Release) infoFields() []field {
	return []field{
		{"first_deployed", (*timestamp)(&r.FirstDeployed)},
		{"last_deployed", (*timestamp)(&r.LastDeployed)},
		{"deleted", (*timestamp)(&r.Deleted)},
		{"description", &r.Description},
		{"status", &r.Status},
		{"notes", &r.Notes},
		{"rollback_revision", &r.RollbackRevision},
	}
}

// ownFields are the members of the "fairlead" object, which Helm drops.
func (r *Release) ownFields(integers *[]string) []field {
	in := &r.Inputs
	return []field{{"source", &in.Source}, {"digest", &in.Digest}, {"apis", &in.APIs},
		{"kubeVersion", &in.KubeVersion}, {"ownLookups", &in.OwnLookups}, {"readsUIDs", &in.ReadsUIDs}, {"installOnly", &in.InstallOnly},
		{"lookups", &in.Lookups}, {"crds", &in.CRDs}, {"crdsNotUpgraded", &in.CRDsNotUpgraded}, {"ignore", &in.Ignore}, {"integers", integers},
		{"ordered", &in.Ordered}, {"subchartOrder", &in.SubchartOrder}, {"sensitive", &r.Sensitive.Paths}, {"lookedUp", &r.Sensitive.LookedUp},
		{"rendering", &in.Rendering}, {"subchartParts", &r.Chart.subchartParts}, {"annotations", &r.Annotations}}
}

// leadingFields are the members before the chart. Helm writes the namespace
// last, but reads it anywhere.
func (r *Release) leadingFields(info *raw) []field {
	return []field{{"name", &r.Name}, {"namespace", &r.Namespace}, {"info", info}}
}

// tailFields are the members that follow the manifest.
func (r *Release) tailFields(config, own *raw) []field {
	return []field{{"config", config}, {"hooks", &r.Hooks}, {"version", &r.Revision},
		{"apply_method", &r.Method}, {"fairlead", own}}
}

// MarshalJSON returns the record as Helm's JSON.
func (r Release) MarshalJSON() ([]byte, error) {
	segments, err := r.segments()
	var out []byte
	for _, s := range segments {
		out = append(out, s.text...)
	}
	return out, err
}

// The places of the large segments. Only a record with subcharts has the last.
const (
	contentSegment   = 1
	manifestSegment  = 3
	subchartsSegment = 5
)

// segments returns the record's JSON in pieces. The large ones are the same from
// one call to the next. What a Summary needs comes first, so that a listing can
// stop reading there.
func (r *Release) segments() ([]*segment, error) {
	info, err1 := writeObject(r.infoFields(), r.unknownInfo)
	leading, err2 := writeMembers(r.leadingFields(&info), "")
	metadata, err3 := r.Chart.metadataJSON()
	content, err4 := r.Chart.segment()
	config, integers, err5 := encodeValues(r.Values)
	own, err6 := writeObject(r.ownFields(&integers), r.unknownOwn)
	if string(own) == "{}" {
		own = nil
	}
	tail, err7 := writeMembers(r.tailFields(&config, &own), r.unknown)
	subcharts, err8 := &segment{}, error(nil)
	if r.Chart.subcharts != nil {
		subcharts, err8 = r.Chart.subcharts()
	}
	if err := errors.Join(err1, err2, err3, err4, err5, err6, err7, err8); err != nil {
		return nil, fmt.Errorf("encoding release %s: %w", r.Key, err)
	}
	segments := []*segment{
		{text: fmt.Appendf(nil, `{%s,"chart":{"metadata":%s`, strings.TrimPrefix(string(leading), ","), metadata)},
		content,
		{text: []byte(`},"manifest":`)},
		r.manifestSegment(),
	}
	if r.Chart.subcharts != nil {
		segments = append(segments, &segment{text: []byte(`,"` + subchartsKey + `":`)}, subcharts)
	}
	return append(segments, &segment{text: []byte(tail + "}")}), nil
}

// UnmarshalJSON reads Helm's JSON.
func (r *Release) UnmarshalJSON(data []byte) error {
	if r == nil {
		return errors.New("the record is nil")
	}
	if string(data) == "null" {
		return nil
	}
	parsed, err := parse(bytes.Clone(data))
	if err == nil {
		*r = *parsed
	}
	return err
}

// parse reads a record's JSON, and keeps slices of data.
func parse(data []byte) (*Release, error) {
	var (
		r                                  Release
		info, chart, manifest, config, own raw
		subcharts                          raw
		integers                           []string
		err                                error
	)
	fields := slices.Concat(r.leadingFields(&info), []field{{"chart", &chart}, {"manifest", &manifest}, {subchartsKey, &subcharts}}, r.tailFields(&config, &own))
	if r.unknown, err = readObject(data, fields); err != nil {
		return nil, err
	}
	if r.Chart, err = parseChart(chart.orNull()); err != nil {
		return nil, fmt.Errorf("chart: %w", err)
	}
	if r.unknownInfo, err = readObject(info.orNull(), r.infoFields()); err != nil {
		return nil, fmt.Errorf("info: %w", err)
	}
	if r.unknownOwn, err = readObject(own.orNull(), r.ownFields(&integers)); err != nil {
		return nil, fmt.Errorf("fairlead: %w", err)
	}
	// Older records end the list with this text in place of the flag.
	if i := slices.Index(r.Inputs.CRDs, "(not upgraded)"); i >= 0 {
		r.Inputs.CRDs, r.Inputs.CRDsNotUpgraded = r.Inputs.CRDs[:i], true
	}
	if subcharts != nil {
		r.Chart.subcharts = storedSubcharts(&segment{text: subcharts})
	}
	if b := r.Chart.subchartParts; b != nil && !b.valid() {
		r.Chart.subchartParts = nil
	}
	if r.Values, err = decodeValues(config, integers); err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	if err := r.setManifest(&segment{text: manifest.orNull()}); err != nil {
		return nil, err
	}
	return &r, nil
}

// encodedManifest remembers the JSON of a manifest.
type encodedManifest struct {
	manifest string
	json     *segment
}

func (r *Release) setManifest(s *segment) error {
	r.Manifest = ""
	if err := json.Unmarshal(s.text, &r.Manifest); err != nil {
		return fmt.Errorf("manifest: %w", err)
	}
	r.Chart.shared.manifest.Store(&encodedManifest{r.Manifest, s})
	return nil
}

func (r *Release) manifestSegment() *segment {
	shared := r.Chart.shared
	if shared != nil {
		if m := shared.manifest.Load(); m != nil && m.manifest == r.Manifest {
			return m.json
		}
	}
	s := &segment{text: quoteLong(r.Manifest)}
	if shared != nil {
		shared.manifest.Store(&encodedManifest{r.Manifest, s})
	}
	return s
}

// quoteLong is json.Marshal for a string. It takes some lines at a time, since
// that function would hold a long one three times over.
func quoteLong(text string) []byte {
	const piece = 32 << 10
	quoted := append(make([]byte, 0, len(text)+len(text)/8+2), '"')
	for text != "" {
		end := len(text)
		if i := strings.IndexByte(text[min(piece, end):], '\n'); i >= 0 {
			end = piece + i
		}
		part, _ := json.Marshal(text[:end]) // every string has a JSON form
		quoted, text = append(quoted, part[1:len(part)-1]...), text[end:]
	}
	return append(quoted, '"')
}

func (h *Hook) fields(run *raw) []field {
	return []field{{"name", &h.Name}, {"kind", &h.Kind}, {"path", &h.Path}, {"manifest", &h.Manifest},
		{"events", &h.Events}, {"last_run", run}, {"weight", &h.Weight},
		{"delete_policies", &h.DeletePolicies}, {"output_log_policies", &h.LogPolicies}}
}

func (h *HookRun) fields() []field {
	return []field{{"started_at", (*timestamp)(&h.StartedAt)}, {"completed_at", (*timestamp)(&h.CompletedAt)}, {"phase", &h.Phase}}
}

// MarshalJSON returns the hook as Helm's JSON.
func (h Hook) MarshalJSON() ([]byte, error) {
	unknown := h.unknownRun
	if h.LastRun.Phase == "" {
		unknown += `,"phase":""`
	}
	run, err := writeObject(h.LastRun.fields(), unknown)
	if err != nil {
		return nil, err
	}
	return writeObject(h.fields(&run), h.unknown)
}

// UnmarshalJSON reads Helm's JSON.
func (h *Hook) UnmarshalJSON(data []byte) (err error) {
	if h == nil {
		return errors.New("the hook is nil")
	}
	var run raw
	*h = Hook{}
	if h.unknown, err = readObject(data, h.fields(&run)); err != nil {
		return err
	}
	h.unknownRun, err = readObject(run.orNull(), h.LastRun.fields())
	return err
}
