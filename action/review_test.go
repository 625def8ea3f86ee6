package action_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/render"
)

func TestRisks(t *testing.T) {
	const (
		role     = "apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}, rules: [{apiGroups: [''], %s}]"
		binding  = "apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, roleRef: {kind: Role, name: r}, subjects: [%s]"
		service  = "apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}], type: %s}"
		pods     = "apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: {spec: {containers: [{name: c, %s}]}}}"
		stateful = "apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {volumeClaimTemplates: [{metadata: {name: d}}], %s}"
		deletes  = ", persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}"
		plain    = "apiVersion: v1, metadata: {name: a, annotations: {%s}}, kind: "
		labelled = "apiVersion: v1, metadata: {name: a, labels: {%s}}, kind: "
		volume   = "apiVersion: v1, kind: PersistentVolume, metadata: {name: a}, spec: {persistentVolumeReclaimPolicy: %s}, status: {phase: "
		absent   = "absent"
	)
	for _, c := range []struct {
		object, before, after string
		want                  action.Risk
		says                  string
	}{
		{plain + "ConfigMap", "a: b", "a: c", action.RiskMetadata, ""},
		{plain + "Service", "a: b", "a: c", action.RiskConfig, ""},
		{plain + "ConfigMap", "helm.sh/resource-policy: keep", "", action.RiskConfig, ""},
		{plain + "ConfigMap", absent, "", action.RiskConfig, ""},
		{plain + "ConfigMap", "", absent, action.RiskDelete, ""},
		{plain + "PersistentVolumeClaim", "", absent, action.RiskData, ""},
		{role, "resources: [pods], verbs: [get]", "resources: [pods], verbs: [get, delete]", action.RiskAccess, "delete pods"},
		{role, "resources: ['*'], verbs: ['*']", "resources: [pods], verbs: [get]", action.RiskConfig, ""},
		{role, "resources: [pods], verbs: [get], resourceNames: [one]", "resources: [pods], verbs: [get]", action.RiskAccess, "get pods"},
		{binding, "{kind: User, name: u}", "{kind: User, name: u}, {kind: Group, name: g}", action.RiskAccess, "Role r to Group g"},
		{binding, "{kind: User, name: u}", "", action.RiskConfig, ""},
		{service, "ClusterIP", "LoadBalancer", action.RiskAccess, "port 80 as a LoadBalancer"},
		{service, "NodePort", "ClusterIP", action.RiskConfig, ""},
		{pods, "image: a", "image: b", action.RiskRestart, ""},
		{pods, "image: a", "image: a, securityContext: {privileged: true}", action.RiskAccess, "privileged to c"},
		{stateful, "replicas: 2", absent, action.RiskDelete, ""},
		{stateful, "replicas: 1" + deletes, absent, action.RiskData, "PersistentVolumeClaim d-a-0"},
		{stateful, "replicas: 2" + deletes, "replicas: 1" + deletes, action.RiskData, "PersistentVolumeClaim d-a-1"},
		{stateful, "replicas: 2" + deletes, "replicas: 2, ordinals: {start: 1}" + deletes, action.RiskData, "PersistentVolumeClaim d-a-0"},
		{stateful, "replicas: 1, ordinals: {start: 5}" + deletes, "replicas: 1" + deletes, action.RiskData, "PersistentVolumeClaim d-a-5"},
		{volume + "Released}", "Retain", "Delete", action.RiskData, ""},
		{volume + "Bound}", "Retain", "Delete", action.RiskConfig, ""},
		{plain + "ConfigMap", "helm.sh/hook: pre-install", "helm.sh/hook: pre-upgrade", action.RiskConfig, ""},
		{labelled + "Namespace", "injection: 'off'", "injection: 'on'", action.RiskConfig, ""},
		{"apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a, labels: {a/aggregate-to-view: '%s'}}", "false", "true", action.RiskAccess, "its rules to the role view"},
		{stateful, "replicas: 1" + deletes, "replicas: 2" + deletes, action.RiskConfig, ""},
	} {
		parse := func(part string) *unstructured.Unstructured {
			return must(render.ParseManifest("{"+fmt.Sprintf(c.object, part)+"}", nil))(t)[0].Unstructured
		}
		var change apply.Change
		switch {
		case c.before == absent:
			change = apply.Change{Action: apply.Create, Result: parse(c.after), Object: apply.RefOf(parse(c.after))}
		case c.after == absent:
			change = apply.Change{Action: apply.Delete, Live: parse(c.before), Object: apply.RefOf(parse(c.before))}
		default:
			change = apply.Change{Action: apply.Update, Live: parse(c.before), Result: parse(c.after), Object: apply.RefOf(parse(c.after)), Restarts: c.object == pods}
			change.Fields = merge.Diff(change.Live.Object, change.Result.Object, merge.Options{})
		}
		got := action.Assess(change)
		says := strings.Join(got.Grants, ";")
		for _, ref := range got.Takes {
			says += ref.String()
		}
		if got.Risk != c.want || says != c.says {
			t.Errorf("%s from %q to %q: got %v %q, want %v %q", change.Object.Kind, c.before, c.after, got.Risk, says, c.want, c.says)
		}
	}
}

func TestARecreationThatScalesDownTakesClaims(t *testing.T) {
	parse := func(replicas int) *unstructured.Unstructured {
		return must(render.ParseManifest(fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {replicas: %d,
  volumeClaimTemplates: [{metadata: {name: d}}], persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}}}`, replicas), nil))(t)[0].Unstructured
	}
	for replicas, want := range map[int]string{2: "delete []", 1: "data [PersistentVolumeClaim d-a-1]"} {
		c := action.Assess(apply.Change{Action: apply.Recreate, Object: apply.RefOf(parse(2)), Live: parse(2), Result: parse(replicas)})
		if got := fmt.Sprint(c.Risk, " ", c.Takes); got != want {
			t.Errorf("%d replicas: got %s, want %s", replicas, got, want)
		}
	}
}

func TestApproveGuardsEveryVerb(t *testing.T) {
	var in faults.Injector
	_, source, config := installed()
	client := must(action.New(in.Config(config), action.Options{}))(t)
	must(client.Deploy(ctx, key, source, action.DeployOptions{Values: replicas(3)}))(t)
	scale(config, 9)
	force := action.ApplyOptions{OnConflict: apply.ForceAll}
	for op, run := range map[action.Operation]func(action.Approval) (*action.Result, error){
		action.OpUpgrade: func(a action.Approval) (*action.Result, error) {
			return client.Deploy(ctx, key, source, action.DeployOptions{Values: replicas(4), Apply: force, Approve: a})
		},
		action.OpRollback: func(a action.Approval) (*action.Result, error) {
			return client.Rollback(ctx, key, action.RollbackOptions{Apply: force, Approve: a})
		},
		action.OpRepair: func(a action.Approval) (*action.Result, error) {
			return client.Repair(ctx, key, action.RepairOptions{Approve: a})
		},
		action.OpUninstall: func(a action.Approval) (*action.Result, error) {
			return client.Uninstall(ctx, key, action.UninstallOptions{Approve: a})
		},
	} {
		in.Reset()
		refusal := errors.New("not today")
		_, err := run(func(p *action.Plan) error {
			if p.Operation != op || len(p.Changes) == 0 {
				t.Errorf("%s: asked about %+v", op, p)
			}
			return refusal
		})
		if writes := in.Requests(faults.Writes); err != refusal || len(writes) > 0 { //nolint:errorlint // the very same error
			t.Errorf("%s: got %v, and wrote %v", op, err, writes)
		}
	}
}

func TestApproveIsAskedAgainIfThePlanChanges(t *testing.T) {
	client, source, _ := installed()
	var revisions []int
	opts := action.DeployOptions{Values: replicas(3), Approve: func(p *action.Plan) error {
		if revisions = append(revisions, p.Revision); len(revisions) == 1 {
			must(client.Deploy(ctx, key, source, action.DeployOptions{Values: replicas(7)}))(t)
		}
		return nil
	}}
	must(client.Deploy(ctx, key, source, opts))(t)
	must(client.Deploy(ctx, key, source, opts))(t) // which writes nothing
	if !slices.Equal(revisions, []int{2, 3}) {
		t.Errorf("asked about the revisions %v", revisions)
	}
}

func TestUnreadValuesAreWarnedOf(t *testing.T) {
	source := render.Chart(must(chart.New([]chart.File{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")},
		{Name: "values.yaml", Data: []byte("{replicaCount: 1, image: {tag: a}, config: {level: info}}")},
		{Name: "templates/c.yaml", Data: []byte(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {replicas: "{{ .Values.replicaCount }}{{ .Values.image.tag }}` +
			`{{ if false }}{{ .Values.later }}{{ end }}", b: {{ toJson .Values.config | quote }}}}`)},
	}, chart.LoadOptions{}))(t), render.ChartOptions{})
	client := must(action.New(memcluster.New(memcluster.Options{}).Config(), action.Options{}))(t)
	for set, want := range map[string]string{
		"replicas=2":   "no template reads the value replicas; did you mean replicaCount?",
		"image.tags=b": "no template reads the value image.tags; did you mean image.tag?",
		"nonsense=1":   "no template reads the value nonsense",
		"image.tag=b,config.levels=x,later=1,global.a=1,x-anchor=1": "",
	} {
		plan := must(client.PlanDeploy(ctx, key, source, action.DeployOptions{Values: must(values.Flags{Set: []string{set}}.Values())(t)}))(t)
		if got := strings.Join(plan.Warnings, "\n"); got != want {
			t.Errorf("%s: got %q, want %q", set, got, want)
		}
	}
}

func TestTheServersWordsHoldNoSecret(t *testing.T) {
	r := newRig(t)
	source := r.source(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {url: "db://me@host/?k={{ .Values.k }}"}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {k: "{{ .Values.k }}"}}}`)
	for _, noPreflight := range []bool{false, true} {
		_, err := r.try(source, action.DeployOptions{Values: r.values("k=made-up!value"), Apply: action.ApplyOptions{NoPreflight: noPreflight}})
		refused := as[*apply.RefusedError](t, err)
		shown := fmt.Sprint(err, refused, refused.Causes, errors.Unwrap(refused))
		if noPreflight {
			shown += must(r.client.Get(t.Context(), r.key, 0))(t).Description
		}
		if strings.Contains(shown, "made-up") || !strings.Contains(refused.Message, "(hidden)") {
			t.Errorf("got %s", shown)
		}
	}
}

func TestEditingAPlanDoesNotAffectTheOperation(t *testing.T) {
	var empty func(tree any)
	empty = func(tree any) {
		items, _ := tree.([]any)
		fields, _ := tree.(map[string]any)
		for _, child := range slices.AppendSeq(slices.Clip(items), maps.Values(fields)) {
			empty(child)
		}
		clear(fields)
	}
	edit := func(p *action.Plan) error {
		changes := slices.Concat(p.Changes, p.WithSecrets().Changes)
		for _, h := range p.Hooks {
			changes = append(changes, *h.Change)
		}
		for _, c := range changes {
			for _, object := range []*unstructured.Unstructured{c.Live, c.Result} {
				if object != nil {
					empty(object.Object)
				}
			}
		}
		return nil
	}
	onEvent := func(e action.Event) {
		if e.Type == action.EventPlanned {
			_ = edit(e.Plan)
		}
	}
	for name, opts := range map[string]action.DeployOptions{"Approve": {Approve: edit}, "OnEvent": {OnEvent: onEvent}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.deploy(r.source(configMap("a", "1"), configMap("dropped", "1")), action.DeployOptions{})
			opts.Apply.NoPreflight = true // without a dry run, a new object's Result is the object to send
			must(r.client.Deploy(t.Context(), r.key, r.source(configMap("a", "2"), configMap("b", "2"), hook(configMap("h", "2"), "pre-upgrade")), opts))(t)
			r.equal(r.configMaps(), "a=2 b=2 h=2")
		})
	}
	t.Run("Execute", func(t *testing.T) {
		r := newRig(t)
		opts := action.DeployOptions{Apply: action.ApplyOptions{NoPreflight: true}}
		p := must(r.client.PlanDeploy(t.Context(), r.key, r.source(configMap("a", "1")), opts))(t)
		_ = edit(p)
		must(r.client.Execute(t.Context(), p, action.ExecuteOptions{}))(t)
		r.equal(r.configMaps(), "a=1")
	})
}
