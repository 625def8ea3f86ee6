package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/storage/helm2"
)

// CleanupOptions choose what to delete. At least one of Records, Tiller and Home
// must be set.
type CleanupOptions struct {
	DryRun bool
	// Records deletes the Helm 2 records of releases that have been converted.
	Records bool
	// Name limits Records to one release.
	Name string
	// Tiller deletes its Deployment and Service, if no record is left.
	Tiller bool
	// Home deletes Helm 2's files in Home.From, if no record is left and all that
	// [CopyConfig] would copy is at its destination.
	Home *Paths
}

// Cleanup deletes what Helm 2 no longer needs. Anything that it keeps is reported
// as a [Leave] step with the reason, not as an error.
func (m *Migrator) Cleanup(ctx context.Context, opts CleanupOptions) ([]Step, error) {
	if m == nil || m.from == nil {
		return nil, errNotMade
	}
	if !opts.Records && !opts.Tiller && opts.Home == nil {
		return nil, errors.New("nothing to clean up: choose records, Tiller or the home directory")
	}
	if opts.Home != nil {
		if err := opts.Home.check(); err != nil {
			return nil, err
		}
	}
	j := &journal{dryRun: opts.DryRun}
	var cleared []string
	if opts.Records {
		releases, err := m.releases(ctx, opts.Name)
		if err != nil {
			return nil, err
		}
		if len(releases) == 0 && opts.Name != "" {
			j.leave(fmt.Sprintf("release %q", opts.Name), "Tiller has no record of it in namespace %s", m.from.Namespace())
		}
		for _, records := range releases {
			if all, err := m.cleanRelease(ctx, j, records); err != nil {
				return j.steps, err
			} else if all && opts.DryRun {
				cleared = append(cleared, records[0].Release)
			}
		}
	}
	if !opts.Tiller && opts.Home == nil {
		return j.steps, nil
	}
	needed, err := m.stillNeeded(ctx, cleared)
	if err == nil && opts.Tiller {
		needed, err = m.removeTiller(ctx, j, needed)
	}
	if err == nil && opts.Home != nil {
		err = removeHome(j, *opts.Home, needed)
	}
	return j.steps, err
}

// cleanRelease reports whether it deleted all of the release's records.
func (m *Migrator) cleanRelease(ctx context.Context, j *journal, records []helm2.Record) (bool, error) {
	subject := fmt.Sprintf("the records of release %q", records[0].Release)
	var p progress
	l, err := m.read(ctx, records)
	if err == nil {
		p, err = m.compare(ctx, l)
	}
	switch {
	case errors.As(err, new(refusal)):
		j.leave(subject, "%v", err)
		return false, nil
	case err != nil:
		return false, err
	case !p.complete:
		j.leave(subject, "revision %d has not been converted", l.newest().Revision)
		return false, nil
	}
	// Once a release has moved on, its history limit decides what it keeps.
	for _, r := range l.revisions {
		if _, stored := p.stored[r.Revision]; !stored && !p.movedOn && r.Key == l.key {
			j.leave(subject, "revision %d has not been converted; convert all revisions, or have the conversion delete the records", r.Revision)
			return false, nil
		}
	}
	for _, damage := range l.damage {
		j.leave(fmt.Sprintf("a record of release %q", l.key.Name), "%v", damage)
	}
	return len(l.damage) == 0, m.deleteRecords(ctx, j, l)
}

// deleteRecords goes from the oldest, so that after an interruption the newest
// is still there to compare.
func (m *Migrator) deleteRecords(ctx context.Context, j *journal, l *legacy) error {
	for _, record := range l.records {
		if err := j.do(Delete, record.String(), func() error { return m.from.Delete(ctx, record) }); err != nil {
			return err
		}
	}
	return nil
}

// stillNeeded returns why Helm 2 must stay, or "". It looks again, and under
// Tiller's own label too, whichever the caller gave.
func (m *Migrator) stillNeeded(ctx context.Context, cleared []string) (string, error) {
	opts := m.tiller
	opts.Owner, opts.HTTPClient = "", m.api.HTTPClient()
	standard, err := helm2.New(nil, opts)
	if err != nil {
		return "", err
	}
	var left []string
	for _, store := range []*helm2.Store{m.from, standard} {
		records, err := store.List(ctx)
		if err != nil {
			return "", err
		}
		for _, r := range records {
			if !slices.Contains(cleared, r.Release) && !slices.Contains(left, r.Release) {
				left = append(left, r.Release)
			}
		}
	}
	if len(left) > 0 {
		return "Helm 2 still has records of " + strings.Join(left, ", "), nil
	}
	return "", nil
}

// removeTiller returns why Helm 2 must stay, which may be a new reason, or "".
func (m *Migrator) removeTiller(ctx context.Context, j *journal, needed string) (string, error) {
	var found []*unstructured.Unstructured
	for _, gvk := range []schema.GroupVersionKind{{Version: "v1", Kind: "Service"}, {Group: "apps", Version: "v1", Kind: "Deployment"}} {
		live, err := m.cluster.Get(ctx, gvk, m.from.Namespace(), "tiller-deploy")
		if err != nil {
			return needed, err
		}
		if live == nil {
			continue
		}
		found = append(found, live)
		if backend := storageOf(live); needed == "" && gvk.Kind == "Deployment" && !m.searched(backend) {
			needed = fmt.Sprintf("Tiller runs with --storage=%s, and those records were not checked", backend)
		}
	}
	for _, live := range found {
		subject := apply.RefOf(live).String()
		if needed != "" {
			j.leave(subject, "%s", needed)
		} else if err := j.do(Delete, subject, func() error { return m.cluster.Delete(ctx, live, apply.DeleteOptions{}) }); err != nil {
			return needed, err
		}
	}
	return needed, nil
}

func (m *Migrator) searched(backend string) bool {
	kind, known := map[string]helm2.Kind{"configmap": helm2.ConfigMap, "secret": helm2.Secret}[backend]
	return known && (m.tiller.Kind == "" || m.tiller.Kind == kind)
}

// storageOf returns the value of the --storage flag in Tiller's Deployment.
func storageOf(deployment *unstructured.Unstructured) string {
	containers, _, _ := unstructured.NestedSlice(deployment.Object, "spec", "template", "spec", "containers")
	for _, container := range containers {
		fields, _ := container.(map[string]any)
		command, _, _ := unstructured.NestedStringSlice(fields, "command")
		args, _, _ := unstructured.NestedStringSlice(fields, "args")
		words := strings.Fields(strings.ReplaceAll(strings.Join(append(command, args...), " "), "=", " "))
		if i := slices.IndexFunc(words, func(w string) bool { return w == "--storage" || w == "-storage" }); i >= 0 && i+1 < len(words) {
			return words[i+1]
		}
	}
	return "configmap"
}
