package merge

import "testing"

type story struct{ name, wrapper, old, live, desired, want string }

func runStories(t *testing.T, merge func(old, live, desired object, opts Options) (object, error), opts Options, stories []story) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			got, err := merge(wrap(t, s.wrapper, s.old), wrap(t, s.wrapper, s.live), wrap(t, s.wrapper, s.desired), opts)
			check(t, err)
			wantLines(t, []string{show(got)}, show(wrap(t, s.wrapper, s.want)))
		})
	}
}

func TestThreeWayFields(t *testing.T) {
	runStories(t, ThreeWay, Options{}, []story{
		{"the manifest wins", inDeployment, `replicas: 3`, `replicas: 5`, `replicas: 10`, `replicas: 10`},
		{"an edit is undone", inDeployment, `replicas: 3`, `replicas: 5`, `replicas: 3`, `replicas: 3`},
		{"a dropped map keeps a foreign key", inConfigMap, `data: {a: x}`, `data: {a: x, b: z}`, ``, `data: {b: z}`},
		{"a dropped map goes", inConfigMap, `data: {a: x}`, `data: {a: x}`, ``, ``},
		{"an emptied map goes", inConfigMap, `data: {a: x}`, `data: {a: x}`, `data: {}`, ``},
		{"a dropped probe takes its defaults", inContainer, `livenessProbe: {exec: {}}`, `livenessProbe: {exec: {}, periodSeconds: 10}`, ``, ``},
		{"a dropped context keeps a foreign field", inContainer, `securityContext: {runAsUser: 1}`, `securityContext: {runAsUser: 1, runAsGroup: 2}`, ``, `securityContext: {runAsGroup: 2}`},
		{"a null string is empty", inConfigMap, `data: {a: x}`, `data: {a: x}`, `data: {a: null}`, `data: {a: ""}`},
		{"a dropped null string goes", inConfigMap, `data: {a: null}`, `data: {a: ""}`, ``, ``},
		{"a null count leaves the live one", inDeployment, `replicas: null`, `replicas: 5`, `replicas: null`, `replicas: 5`},
		{"a dropped null leaves the live value", inDeployment, `replicas: null`, `replicas: 5`, ``, `replicas: 5`},
		{"a null removes ours", inContainer, `workingDir: /a`, `workingDir: /a`, `workingDir: null`, ``},
		{
			"null annotations keep a restart", inDeployment, `template: {metadata: {annotations: null}}`, `template: {metadata: {annotations: {restartedAt: now}}}`,
			`template: {metadata: {annotations: null}}`, `template: {metadata: {annotations: {restartedAt: now}}}`,
		},
		{"a selector is one value", inService, `selector: {a: x}`, `selector: {a: x, b: x}`, `selector: {a: z}`, `selector: {a: z}`},
		{"spellings are kept", inContainer, ``, `resources: {limits: {cpu: "1"}}`, `tty: false, env: [], resources: {limits: {cpu: 1000m}}`, `resources: {limits: {cpu: "1"}}`},
		{"text is not a quantity", inConfigMap, ``, `data: {a: "1.1"}`, `data: {a: "1.10"}`, `data: {a: "1.10"}`},
		{"false is not absent for a pointer", inPod, ``, ``, `automountServiceAccountToken: false`, `automountServiceAccountToken: false`},
		{"false undoes true", inPod, ``, `hostNetwork: true`, `hostNetwork: false`, ``},
		{"allocations stay", inService, ``, `clusterIP: 10.0.0.1`, `clusterIP: ""`, `clusterIP: 10.0.0.1`},
		{"string data", inSecret, `stringData: {a: a, b: b}`, `data: {a: eA==, b: Yg==, c: Yw==}`, `stringData: {a: a}`, `data: {a: YQ==, c: Yw==}`},
		{"a mismatched live value is replaced", inConfigMap, `data: 1`, `data: [a]`, `data: {a: x}`, `data: {a: x}`},
		{"the server's metadata stays", inConfigMap, `metadata: {name: a, namespace: b, uid: c}`, `metadata: {name: a, namespace: b, uid: d}`, `metadata: {name: a, uid: e}`, `metadata: {name: a, namespace: b, uid: d}`},
	})
}

func TestThreeWayAlternatives(t *testing.T) {
	runStories(t, ThreeWay, Options{}, []story{
		{"recreate", inDeployment, ``, `strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%}}`, `strategy: {type: Recreate}`, `strategy: {type: Recreate}`},
		{"rolling keeps its settings", inDeployment, ``, `strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}}`, `strategy: {type: RollingUpdate}`, `strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}}`},
		{"a volume's source", inPod, `volumes: [{name: v}]`, `volumes: [{name: v, emptyDir: {}}]`, `volumes: [{name: v, secret: {secretName: s}}]`, `volumes: [{name: v, secret: {secretName: s}}]`},
		{"a variable's source", inContainer, ``, `env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]`, `env: [{name: A, value: x}]`, `env: [{name: A, value: x}]`},
		{"a probe's handler", inContainer, ``, `livenessProbe: {exec: {}, periodSeconds: 3}`, `livenessProbe: {tcpSocket: {port: 1}}`, `livenessProbe: {tcpSocket: {port: 1}, periodSeconds: 3}`},
		{"a dropped account", inPod, `serviceAccountName: a`, `serviceAccountName: a, serviceAccount: a`, ``, ``},
		{"an account by its old name", inPod, `serviceAccount: a`, `serviceAccountName: a, serviceAccount: a`, `serviceAccount: b`, `serviceAccountName: b, serviceAccount: b`},
		{"an account changes name", inPod, `serviceAccount: a`, `serviceAccountName: a, serviceAccount: a`, `serviceAccountName: a`, `serviceAccountName: a`},
	})
}

func TestThreeWayLists(t *testing.T) {
	const twice = `env: [{name: A, value: "1"}, {name: B}, {name: A, value: "2"}]`
	const tcp, both = `ports: [{port: 53, protocol: TCP}]`, `ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}]`
	runStories(t, ThreeWay, Options{}, []story{
		{"a repeated key changes", inContainer, twice, twice, `env: [{name: A, value: "1"}, {name: B}, {name: A, value: "3"}]`, `env: [{name: A, value: "1"}, {name: B}, {name: A, value: "3"}]`},
		{"the second of two goes", inContainer, twice, twice, `env: [{name: A, value: "1"}, {name: B}]`, `env: [{name: A, value: "1"}, {name: B}]`},
		{"the first of two goes", inContainer, twice, twice, `env: [{name: B}, {name: A, value: "2"}]`, `env: [{name: B}, {name: A, value: "2"}]`},
		{"an override of ours goes", inContainer, ``, twice, `env: [{name: A, value: "1"}]`, `env: [{name: A, value: "1"}, {name: B}]`},
		{"foreign repeats stay", inContainer, ``, twice, `env: [{name: B}]`, twice},
		{"UDP joins TCP", inService, `ports: [{port: 53}]`, tcp, `ports: [{port: 53}, {port: 53, protocol: UDP}]`, both},
		{"UDP leaves TCP", inService, both, both, `ports: [{port: 53}]`, tcp},
		{
			"sidecars keep their places", inPod, `containers: [{name: a}, {name: b}]`, `containers: [{name: s}, {name: a}, {name: t}, {name: b}]`,
			`containers: [{name: b}, {name: c}, {name: a}]`, `containers: [{name: s}, {name: b}, {name: c}, {name: t}, {name: a}]`,
		},
		{"a renamed item keeps its place", inPod, `containers: [{name: a}]`, `containers: [{name: s}, {name: a}]`, `containers: [{name: b}]`, `containers: [{name: s}, {name: b}]`},
		{"a dropped list keeps a foreign item", inContainer, `env: [{name: A}]`, `env: [{name: A}, {name: B}]`, ``, `env: [{name: B}]`},
		{"a plain list is replaced", inContainer, `args: [a]`, `args: [a, b]`, `args: [c]`, `args: [c]`},
		{"a live item without a key stays", inContainer, ``, `env: [7, {name: A}]`, `env: [{name: A}]`, `env: [7, {name: A}]`},
	})
}

func TestThreeWayCustomResources(t *testing.T) {
	runStories(t, ThreeWay, Options{}, []story{
		{"drift is repaired", inWidget, `a: 1, b: 1, c: 1`, `a: 2, c: 1, d: 1`, `a: 1, b: 1, c: 2`, `a: 1, b: 1, c: 2, d: 1`},
		{"a null is stored", inWidget, `a: 1`, `a: 1`, `a: null, b: null`, `a: null, b: null`},
		{"a null stays", inWidget, `a: null`, `a: null`, `a: null`, `a: null`},
		{"a pruned null is not sent again", inWidget, `a: null`, ``, `a: null`, ``},
		{"a null keeps a foreign key", inWidget, `a: {b: 1}`, `a: {b: 1, c: 1}`, `a: null`, `a: {c: 1}`},
		{"zero is a value", inWidget, ``, ``, `a: false, b: {}, c: []`, `a: false, b: {}, c: []`},
		{"lists are replaced", inWidget, ``, `ports: [{port: 1}]`, `ports: [{port: 2}]`, `ports: [{port: 2}]`},
	})
	runStories(t, ThreeWay, Options{Schema: widgetSchema(t)}, []story{
		{"lists merge by key", inWidget, ``, `ports: [{port: 1, protocol: TCP}, {port: 2}]`, `ports: [{port: 1, name: a}]`, `ports: [{port: 1, protocol: TCP, name: a}, {port: 2}]`},
		{"defaults in a list stay", inWidget, ``, `routes: [{path: /, weight: 1}]`, `routes: [{path: /}]`, `routes: [{path: /, weight: 1}]`},
		{"edits in a list go", inWidget, ``, `routes: [{path: /, weight: 2}]`, `routes: [{path: /}]`, `routes: [{path: /}]`},
		{"a dropped block takes its defaults", inWidget, `tls: {secret: s}`, `tls: {secret: s, mode: strict}`, ``, ``},
		{"only a nullable field is null", inWidget, ``, ``, `note: null, size: null`, `note: null`},
	})
}

func TestDroppedBlockKeepsWhatOthersOwn(t *testing.T) {
	live := parse(t, `{kind: Widget, spec: {a: {ours: 1, default: 1}, b: {ours: 1, theirs: 1}}, metadata: {managedFields: [
    {manager: fairlead, operation: Update, fieldsV1: {"f:spec": {"f:a": {"f:ours": {}, "f:default": {}}, "f:b": {"f:ours": {}}}}},
    {manager: other, operation: Update, fieldsV1: {"f:spec": {"f:b": {"f:theirs": {}}}}}]}}`)
	got, err := ThreeWay(wrap(t, inWidget, `a: {ours: 1}, b: {ours: 1}`), live, wrap(t, inWidget, ``), Options{Manager: us})
	check(t, err)
	wantLines(t, []string{show(got["spec"])}, `{"b":{"theirs":1}}`)
}

func TestTwoWay(t *testing.T) {
	runStories(t, TwoWay, Options{}, []story{
		{"an edit stays", inDeployment, `replicas: 3, paused: true`, `replicas: 5, paused: true`, `replicas: 3`, `replicas: 5`},
		{"a change wins", inDeployment, `replicas: 3`, `replicas: 5`, `replicas: 10`, `replicas: 10`},
		{"a deleted item stays away", inContainer, `env: [{name: A}]`, `env: [{name: C}]`, `env: [{name: A}, {name: B}]`, `env: [{name: B}, {name: C}]`},
	})
}

func TestBadManifests(t *testing.T) {
	for _, c := range []struct{ wrapper, desired, want string }{
		{inSecret, `data: hunter2`, "invalid desired object: data: expected a map, found a string"},
		{inSecret, `data: {a: [hunter2]}`, "data.a: expected a single value, found a list"},
		{inContainer, `env: {A: b}`, "spec.containers[name=web].env: expected a list, found a map"},
		{inContainer, `env: [null]`, `env[0]: the item must be a map with the keys ["name"]`},
		{inWidget, `ports: [7]`, `spec.ports[0]: the item must be a map with the keys ["port" "protocol"]`},
	} {
		opts := Options{Schema: widgetSchema(t)}
		_, err := ThreeWay(nil, nil, wrap(t, c.wrapper, c.desired), opts)
		wantInvalid(t, err, c.want)
		_, err = Conflicts(nil, wrap(t, c.wrapper, c.desired), us, opts)
		wantInvalid(t, err, c.want)
	}
	_, err := ServerSide(nil, wrap(t, inContainer, `env: [{name: A}, {name: A}]`), us, Options{})
	wantInvalid(t, err, "env[name=A]: the item is listed twice")
	_, err = ThreeWay(nil, nil, nil, Options{})
	wantInvalid(t, err, "it is nil")
	_, err = Conflicts(nil, object{}, "", Options{})
	wantInvalid(t, err, "field manager")
}
