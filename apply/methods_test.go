package apply_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
)

const strategicPatch = "application/strategic-merge-patch+json"

func TestScaledByHand(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(web{spec: "replicas: 3"}.String())
		s.kubectl("", "scale", "deploy/web", "--replicas=5")
		next := web{tag: "2", spec: "replicas: 10"}.String()
		if s.serverSide() {
			got := s.conflicts(next)
			if want := `Deployment ` + s.namespace + `/web: spec.replicas is 5, set by "kubectl (scale)"; wanted 10`; len(got) != 1 || got[0].String() != want {
				s.Errorf("got %v, want %s", got, want)
			}
			s.answer(apply.Force)
		}
		change := s.deploy(next)
		if len(change.Conflicts) != 1 || change.Conflicts[0].Resolution != apply.Force || !change.Restarts {
			s.Errorf("conflicts %v, restarts %v", change.Conflicts, change.Restarts)
		}
		s.expect("spec.replicas", "10")

		s.edit("spec: {replicas: 5}")
		s.answer(apply.Yield)
		s.deploy(web{spec: "replicas: 3"}.String())
		s.expect("spec.replicas", "5", webContainer+".image", `"example.invalid/web:1"`)
	})
}

func TestOthersFieldsStay(t *testing.T) {
	underBoth(t, func(s *story) {
		first := web{labels: "tier: front", template: "annotations: null", container: "livenessProbe: {httpGet: {port: 80}}"}.String()
		s.deploy(first)
		s.patchAs("injector", strategicPatch, `{metadata: {labels: {team: ops}},
  spec: {template: {metadata: {annotations: {restartedAt: noon}}, spec: {containers: [{name: proxy, image: proxy}]}}}}`)
		if change := s.deploy(first); change.Action != apply.Unchanged {
			s.Errorf("the same chart again is %s: %v", change.Action, change.Fields)
		}
		theirs := []string{"spec.template.metadata.annotations", `{"restartedAt":"noon"}`, "spec.template.spec.containers[0].name", `"proxy"`}
		s.deploy(web{tag: "2", template: "annotations: null"}.String())
		s.expect(append(theirs, "metadata.labels", `{"app":"web","team":"ops"}`, webContainer+".livenessProbe", "null")...)
		s.deploy(first)
		s.expect(append(theirs, "metadata.labels.tier", `"front"`, webContainer+".livenessProbe.httpGet.port", "80")...)
	})
}

func TestDroppedMapKeepsOthersKeys(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(configMapWith("data: {ours: a}"))
		s.edit("data: {theirs: b}")
		s.deploy(configMapWith(""))
		s.expect("data", `{"theirs":"b"}`)
		s.deploy(configMapWith("data: {ours: a, blank: null}"))
		s.expect("data", `{"blank":"","ours":"a","theirs":"b"}`)
	})
}

func TestReplicasAreHandedOver(t *testing.T) {
	underBoth(t, func(s *story) {
		for _, dropped := range []string{"", "replicas: null"} {
			s.answer(apply.Force)
			s.deploy(web{spec: "replicas: 3"}.String())
			s.request.OnConflict = nil
			s.deploy(web{spec: dropped}.String())
			s.expect("spec.replicas", "3")
			s.deploy(web{tag: "2", spec: dropped}.String())
			s.expect("spec.replicas", "3")

			s.deploy(web{spec: "replicas: 4"}.String())
			s.edit("spec: {replicas: 7}")
			if change := s.deploy(web{spec: dropped}.String()); len(change.Conflicts) > 0 {
				s.Errorf("conflicts: %v", change.Conflicts)
			}
			s.expect("spec.replicas", "7")
		}
	})
}

func TestDuplicateEnv(t *testing.T) {
	env := func(last string) string {
		return web{container: `env: [{name: A, value: "1"}, {name: B, value: b}, ` + last + `]`}.String()
	}
	underBoth(t, func(s *story) {
		s.deploy(env(""))
		if change := s.deploy(env(`{name: A, value: "2"}`)); len(change.Warnings) == 0 {
			s.Error("the server's warning is missing")
		}
		s.deploy(env(`{name: A, value: "3"}`))
		s.expect(webContainer+".env", `[{"name":"A","value":"1"},{"name":"B","value":"b"},{"name":"A","value":"3"}]`)
		s.deploy(env(""))
		s.expect(webContainer+".env", `[{"name":"A","value":"1"},{"name":"B","value":"b"}]`)
	})
}

func TestOnePortUnderTwoProtocols(t *testing.T) {
	underBoth(t, func(s *story) {
		tcp := serviceWith("ports: [{name: tcp, port: 53}]")
		s.deploy(tcp)
		s.deploy(serviceWith("ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]"))
		s.expect("spec.ports[0].protocol", `"TCP"`, "spec.ports[1].protocol", `"UDP"`)
		s.deploy(tcp)
		s.expect("spec.ports", `[{"name":"tcp","port":53,"protocol":"TCP","targetPort":53}]`)
	})
}

func TestStrategyRecreate(t *testing.T) {
	underBoth(t, func(s *story) {
		for _, pair := range [][2]string{
			{"", "strategy: {type: Recreate}"},
			{"", "strategy: {type: Recreate, rollingUpdate: null}"},
			{"strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}}", "strategy: {type: Recreate}"},
		} {
			s.deploy(web{spec: pair[0]}.String())
			s.expect("spec.strategy.type", `"RollingUpdate"`)
			s.deploy(web{spec: pair[1]}.String())
			s.expect("spec.strategy", `{"type":"Recreate"}`)
		}
		s.deploy(web{}.String())
		s.edit("spec: {strategy: {rollingUpdate: {maxSurge: 9}}}")
		recreate := web{spec: "strategy: {type: Recreate}"}.String()
		if s.serverSide() {
			if got := s.conflicts(recreate); len(got) != 1 || got[0].Path.String() != "spec.strategy.rollingUpdate" {
				s.Errorf("conflicts: %v", got)
			}
			s.answer(apply.Force)
		}
		s.deploy(recreate)
		s.expect("spec.strategy", `{"type":"Recreate"}`)
	})
}

func TestAlternativesReplaceEachOther(t *testing.T) {
	underBoth(t, func(s *story) {
		first := web{
			pod:       "serviceAccountName: robot, volumes: [{name: data}, {name: conf, configMap: {name: a}}]",
			container: "env: [{name: A, value: a}], readinessProbe: {httpGet: {port: 80}}",
		}.String()
		s.deploy(first)
		s.deploy(web{
			pod:       "volumes: [{name: data, persistentVolumeClaim: {claimName: c}}, {name: conf, secret: {secretName: a}}]",
			container: "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], readinessProbe: {tcpSocket: {port: 80}}",
		}.String())
		s.expect("spec.template.spec.serviceAccountName", "null", "spec.template.spec.volumes[0].emptyDir", "null", webContainer+".readinessProbe.httpGet", "null")
		s.deploy(first)
		s.expect("spec.template.spec.serviceAccountName", `"robot"`, webContainer+".env", `[{"name":"A","value":"a"}]`)
	})
}

func TestServiceChangesType(t *testing.T) {
	underBoth(t, func(s *story) {
		for _, step := range [][2]string{
			{"ClusterIP", "sessionAffinity: ClientIP"}, {"NodePort", ""}, {"LoadBalancer", "externalTrafficPolicy: Local"}, {"ClusterIP", ""},
			{"LoadBalancer", ""}, {"ExternalName", "externalName: example.test"}, {"NodePort", ""}, {"ClusterIP", `clusterIP: ""`},
		} {
			s.deploy(serviceWith(fmt.Sprintf("ports: [{name: web, port: 80}], type: %s, %s", step[0], step[1])))
			s.expect("spec.type", `"`+step[0]+`"`)
		}
		s.expect("spec.ports[0].nodePort", "null", "spec.externalName", "null", "spec.sessionAffinityConfig", "null")
	})
}

func TestStringData(t *testing.T) {
	underBoth(t, func(s *story) {
		both := secretWith("stringData: {old: one, new: two}")
		s.deploy(both)
		s.edit("data: {new: ZWRpdGVk, theirs: eA==}")
		s.deploy(secretWith("stringData: {new: two}"))
		s.expect("data", `{"new":"dHdv","theirs":"eA=="}`)
		s.deploy(both)
		s.expect("data.old", `"b25l"`)
	})
}

func TestCustomResourceDriftIsRepaired(t *testing.T) {
	underBoth(t, func(s *story) {
		s.setUp(gadgetCRD(gadgetSchema))
		first := gadgetWith("size: 1, colour: red, shape: round, parts: [{name: a, count: 1}]")
		s.deploy(first)
		s.edit("spec: {size: 9, colour: null, note: theirs, parts: [{name: a, count: 1}, {name: theirs}]}")
		next := gadgetWith("size: 1, colour: red, shape: square, parts: [{name: b}]")
		if s.serverSide() {
			s.conflicts(next)
			s.answer(apply.Force)
		}
		if change := s.deploy(next); len(change.Conflicts) != 1 || change.Conflicts[0].Path.String() != "spec.size" {
			s.Errorf("conflicts: %v", change.Conflicts)
		}
		s.expect("spec.size", "1", "spec.colour", `"red"`, "spec.note", `"theirs"`, "spec.parts[name=a]", "null", "spec.parts[name=theirs].name", `"theirs"`)
		s.deploy(first)
		s.expect("spec.shape", `"round"`, "spec.parts[name=b]", "null", "spec.parts[name=theirs].name", `"theirs"`)

		s.deploy(gadgetWith("size: 1, colour: null, parts: null"))
		s.expect("spec.colour", "null", "spec.parts", `[{"name":"theirs"}]`)
		if !s.serverSide() {
			return
		}
		if refused := s.refused(gadgetWith("size: 1, sise: 2"), apply.ReasonUnknownField); refused.Causes[0].Field != "spec.sise" {
			s.Errorf("causes: %v", refused.Causes)
		}
	})
}

func TestNullInSchemalessResource(t *testing.T) {
	underBoth(t, func(s *story) {
		s.setUp(gadgetCRD("x-kubernetes-preserve-unknown-fields: true"))
		s.deploy(gadgetWith("a: null, b: 1"))
		s.expect("spec", `{"a":null,"b":1}`)
		s.deploy(gadgetWith("a: 1, b: null"))
		s.expect("spec.a", "1", "spec.b", "null")
	})
}

func TestFailedAttemptIsUndone(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(configMapWith("data: {a: one}"))
		deployed := s.subject
		s.deploy(configMapWith("data: {a: one, failed: two}"))
		s.edit("data: {theirs: kept}")
		neverLanded := s.object(configMapWith("data: {theirs: wanted}"))
		s.request.Previous = objectList{deployed, s.subject, neverLanded}
		s.deploy(configMapWith("data: {a: one}"))
		s.expect("data", `{"a":"one","theirs":"kept"}`)
	})
}

func TestUnknownFieldIsRefused(t *testing.T) {
	underBoth(t, func(s *story) {
		for range 2 { // as a creation, then as an update
			method := s.request.Method
			s.request.Method = apply.ServerSide
			refused := s.refused(web{container: "imagePulPolicy: Never"}.String(), apply.ReasonUnknownField)
			if s.request.Method = method; !strings.HasSuffix(refused.Causes[0].Field, "].imagePulPolicy") || len(refused.Message) > 100 {
				s.Errorf("got %v", refused)
			}
			if refused = s.refused(web{spec: "replicas: three"}.String(), apply.ReasonInvalid); refused.Causes[0].Field != "spec.replicas" {
				s.Errorf("got %v", refused)
			}
			if refused = s.refused(web{container: "resources: {limits: {memory: 1GB}}"}.String(), apply.ReasonInvalid); !strings.HasSuffix(refused.Causes[0].Field, "limits.memory") {
				s.Errorf("got %v", refused)
			}
			s.deploy(web{}.String())
		}
		s.request.Method = apply.LastApplied
		s.refused(web{container: "imagePulPolicy: Never"}.String(), apply.ReasonUnknownField)
	})
}

func TestConflictsFieldByField(t *testing.T) {
	underBoth(t, func(s *story) {
		chart := web{labels: "a.example/x: one, a.example/y: one", container: "args: [a, b], resources: {limits: {cpu: 1000m}}"}
		s.deploy(chart.String())
		s.patchAs("editor", strategicPatch, `{metadata: {labels: {a.example/x: two, a.example/y: two}},
  spec: {template: {spec: {containers: [{name: web, args: [c]}]}}}}`)
		s.answer(apply.Fail)
		if got := s.conflicts(chart.String()); len(got) != 3 || got[2].Path.String() != webContainer+".args" || got[2].Owner.Manager != "editor" {
			s.Errorf("conflicts: %v", got)
		}
		s.request.OnConflict = func(conflict apply.Conflict) apply.Resolution {
			if conflict.Path.String() == `metadata.labels["a.example/x"]` {
				return apply.Force
			}
			return apply.Yield
		}
		s.deploy(chart.String())
		s.expect("metadata.labels", `{"a.example/x":"one","a.example/y":"two","app":"web"}`, webContainer+".args", `["c"]`)
	})
}

func TestLocalPlansAskNothing(t *testing.T) {
	underBoth(t, func(s *story) {
		s.request.Local = true
		s.deploy(configMapWith("data: {a: one, b: one}"))
		if change := s.deploy(configMapWith("data: {a: two}")); len(change.Fields) != 2 {
			s.Errorf("fields: %v", change.Fields)
		}
		if dry := s.traffic.Requests(faults.Request.IsDryRun); len(dry) > 0 {
			s.Errorf("dry runs: %v", dry)
		}
		s.edit("data: {a: edited}")
		s.answer(apply.Force)
		s.deploy(configMapWith("data: {a: three}"))
		s.expect("data", `{"a":"three"}`)
	})
}

func TestChangeCostsOneDryRunAndOneWrite(t *testing.T) {
	underBoth(t, func(s *story) {
		for i := range 3 {
			s.deploy(configMapWith(fmt.Sprintf("data: {key%d: value}", i)))
		}
		if dry, writes := s.traffic.Requests(faults.Request.IsDryRun), s.traffic.Requests(faults.Writes); len(dry) != 3 || len(writes) != 3 {
			s.Errorf("dry runs %v, writes %v", dry, writes)
		}
		s.request.Always = true
		change, err := s.plan(configMapWith("data: {key2: value}"))
		if s.must(err); change.Action != apply.Unchanged || len(s.traffic.Requests(faults.Request.IsDryRun)) != 4 {
			s.Errorf("with Always: %s after %v", change.Action, s.traffic.Requests(faults.Request.IsDryRun))
		}
	})
}

func TestAggregatedRoleKeepsItsRules(t *testing.T) {
	underBoth(t, func(s *story) {
		s.setUp(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS-part, labels: {part-of: NS}},
  rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`)
		role := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS}, rules: [],
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: NS}}]}}`
		s.deploy(role)
		s.eventually(func() error {
			if s.live().Object["rules"] == nil {
				return errors.New("the rules are not aggregated")
			}
			return nil
		})
		if change := s.deploy(role); change.Action != apply.Unchanged {
			s.Errorf("%s: %v", change.Action, change.Fields)
		}
	})
}
