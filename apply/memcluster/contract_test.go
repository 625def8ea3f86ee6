package memcluster_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	configMaps  = "/api/v1/namespaces/NS/configmaps"
	secrets     = "/api/v1/namespaces/NS/secrets"
	services    = "/api/v1/namespaces/NS/services"
	pods        = "/api/v1/namespaces/NS/pods"
	deployments = "/apis/apps/v1/namespaces/NS/deployments"
	replicaSets = "/apis/apps/v1/namespaces/NS/replicasets"
	jobs        = "/apis/batch/v1/namespaces/NS/jobs"
)

func configMap(metadata, data string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {%s}, data: {%s}}`, metadata, data)
}

// workload is called web. extra holds more of its spec.
func workload(kind, image, extra string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: "%s"}]}}, %s}}`, kind, image, extra)
}

func job(image, extra string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: "%s"}]}}, %s}}`, image, extra)
}

func TestCreateGetUpdateDelete(t *testing.T) {
	contract(t, func(s *session) {
		s.same(404, "GET", configMaps+"/a", "")
		s.same(404, "PUT", configMaps+"/a", configMap("name: a", ""))
		created := s.same(201, "POST", configMaps, configMap("name: a, labels: {x: z}", "k: v"))
		s.same(409, "POST", configMaps, configMap("name: a", ""))
		version := at(created, "metadata", "resourceVersion")
		s.equal(at(s.same(200, "PUT", configMaps+"/a", encode(s.t, created)), "metadata", "resourceVersion"), version)
		s.same(200, "PUT", configMaps+"/a?fieldManager=other", configMap("name: a", "k: w"))
		s.same(409, "PUT", configMaps+"/a", encode(s.t, created))
		s.same(400, "PUT", configMaps+"/a", configMap("name: b", ""))
		s.refused(409, "Precondition failed", "PUT", configMaps+"/a", configMap("name: a, uid: other", ""))
		s.refused(409, "UID", "DELETE", configMaps+"/a", `preconditions: {uid: other}`)
		s.refused(409, "ResourceVersion", "DELETE", configMaps+"/a", fmt.Sprintf(`preconditions: {resourceVersion: "%s"}`, version))
		s.same(200, "DELETE", configMaps+"/a", fmt.Sprintf(`preconditions: {uid: %s}`, at(created, "metadata", "uid")))
		s.same(404, "DELETE", configMaps+"/a", "")
		s.equal(len(text(s.want(201, "POST", configMaps, configMap("generateName: g-", "")), "metadata", "name")), 7)
		s.same(404, "POST", "/api/v1/namespaces/NS-missing/configmaps", configMap("name: a", ""))
		s.same(400, "POST", configMaps, configMap("name: a, namespace: default", ""))
		s.refused(500, "resourceVersion should not be set", "POST", configMaps, configMap(`name: a, resourceVersion: "1"`, ""))
		s.want(404, "GET", "/apis/apps/v1beta1/namespaces/NS/deployments", "")
	})
}

func TestPatches(t *testing.T) {
	contract(t, func(s *session) {
		s.same(404, "MERGE", configMaps+"/a", `data: {k: v}`)
		created := s.want(201, "POST", configMaps, configMap("name: a, finalizers: [example.com/a]", "k: v, l: w"))
		s.same(200, "MERGE", configMaps+"/a?fieldManager=m", `data: {k: null, m: x}`)
		s.same(200, "JSONPATCH", configMaps+"/a?fieldManager=j", `[{op: test, path: /data/l, value: w}, {op: add, path: /data/j, value: z}]`)
		s.want(422, "JSONPATCH", configMaps+"/a", `[{op: test, path: /data/l, value: other}]`)
		s.same(200, "STRATEGIC", configMaps+"/a?fieldManager=s", `metadata: {finalizers: [example.com/b]}`)
		s.same(409, "MERGE", configMaps+"/a", fmt.Sprintf(`metadata: {resourceVersion: "%s"}`, at(created, "metadata", "resourceVersion")))
		s.refused(422, "field is immutable", "MERGE", configMaps+"/a", `metadata: {uid: other}`)
		s.same(200, "JSONPATCH", configMaps+"/a", `[{op: replace, path: /metadata/managedFields, value: [{}]}]`)
		s.same(200, "APPLY", configMaps+"/a?fieldManager=first", configMap("name: a", "l: w"))
	})
}

func TestServerSideApply(t *testing.T) {
	contract(t, func(s *session) {
		path := configMaps + "/a?fieldManager="
		s.same(422, "APPLY", configMaps+"/a", configMap("name: a", ""))
		s.refused(409, "uid mismatch", "APPLY", path+"one", configMap("name: a, uid: other", ""))
		first := s.same(201, "APPLY", path+"one", configMap("name: a", "k: v, l: w"))
		s.equal(at(s.same(200, "APPLY", path+"one", configMap("name: a", "k: v, l: w")), "metadata", "resourceVersion"), at(first, "metadata", "resourceVersion"))
		s.same(409, "APPLY", path+"two", configMap("name: a", "k: other"))
		s.same(200, "APPLY", path+"two&force=true", configMap("name: a", "k: other"))
		s.equal(s.same(200, "APPLY", path+"one", configMap("name: a", "m: x"))["data"], tree{"k": "other", "m": "x"})
		s.same(409, "APPLY", path+"one", configMap(fmt.Sprintf(`name: a, resourceVersion: "%s"`, at(first, "metadata", "resourceVersion")), ""))
		s.same(201, "APPLY", configMaps+"/b?fieldManager=one", configMap(`name: b, resourceVersion: "1"`, ""))
	})
}

func TestDryRunWritesNothing(t *testing.T) {
	contract(t, func(s *session) {
		s.same(201, "POST", configMaps+"?dryRun=All", configMap("name: a", "k: v"))
		s.same(201, "APPLY", configMaps+"/a?dryRun=All&fieldManager=m", configMap("name: a", "k: v"))
		created := s.want(201, "POST", configMaps, configMap("name: a", "k: v"))
		s.same(200, "MERGE", configMaps+"/a?dryRun=All", `data: {k: w}`)
		s.want(200, "DELETE", configMaps+"/a", `dryRun: [All]`)
		s.want(200, "DELETE", configMaps+"/a?dryRun=All", "")
		s.same(422, "POST", configMaps+"?dryRun=true", configMap("name: b", ""))
		s.equal(s.want(200, "GET", configMaps+"/a", ""), created)
	})
}

func TestFieldValidation(t *testing.T) {
	contract(t, func(s *session) {
		typo := `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dat: {k: v}}`
		s.same(400, "POST", configMaps+"?fieldValidation=Strict", typo)
		s.same(500, "APPLY", configMaps+"/a?fieldManager=m", typo)
		s.same(400, "POST", configMaps, configMap("name: a", "k: 1"))
		s.refused(500, ".data.k: expected string", "APPLY", configMaps+"/a?fieldManager=m", configMap("name: a", "k: 1"))
		s.same(201, "POST", configMaps, typo)
		s.refused(422, `unknown field "dat"`, "MERGE", configMaps+"/a?fieldValidation=Strict", typo)
		s.same(200, "MERGE", configMaps+"/a?fieldValidation=Ignore", typo)
		s.same(422, "POST", configMaps, configMap("name: Bad_Name", ""))
		s.same(422, "POST", configMaps, configMap("name: b", `"a b": v`))
		s.refused(422, "Too long", "POST", secrets, `{metadata: {name: a}, stringData: {k: `+strings.Repeat("x", 1<<20+1)+`}}`)
		s.refused(422, "Required", "POST", deployments, workload("Deployment", "", ""))
		s.refused(422, "does not match", "POST", deployments, strings.Replace(workload("Deployment", "a", ""), "app: web", "app: other", 1))
		s.refused(422, "Recreate", "POST", deployments, workload("Deployment", "a", "strategy: {type: Recreate, rollingUpdate: {}}"))
		s.refused(422, "greater than or equal to 0", "POST", deployments, workload("Deployment", "a", "replicas: -1"))
		s.refused(422, "Required", "POST", services, `metadata: {name: a}`)
	})
}

func TestStringData(t *testing.T) {
	contract(t, func(s *session) {
		secret := func(name, data string) string {
			return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {%s}}`, name, data)
		}
		s.equal(s.same(201, "POST", secrets, secret("a", "k: v"))["data"], tree{"k": "dg=="})
		s.same(201, "APPLY", secrets+"/b?fieldManager=m", secret("b", "k: v, l: w"))
		s.same(200, "APPLY", secrets+"/b?fieldManager=m", secret("b", "k: x"))
		s.same(422, "MERGE", secrets+"/a", `type: example.com/other`)
		s.want(200, "MERGE", secrets+"/a", `immutable: true`)
		s.same(422, "MERGE", secrets+"/a", `stringData: {k: w}`)
	})
}

func TestDefaultsAndTheirOwners(t *testing.T) {
	const rich = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
  spec: {serviceAccountName: web, volumes: [{name: c, configMap: {name: c}}], containers: [{name: main, image: "example.com:5000/web", ports: [{containerPort: 80}],
  resources: {limits: {cpu: 0.5, memory: 1024Mi}}, readinessProbe: {httpGet: {port: 80}}, env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}]}}}}`
	contract(t, func(s *session) {
		for _, c := range [][2]string{
			{deployments + "/web", rich},
			{"/apis/apps/v1/namespaces/NS/daemonsets/web", workload("DaemonSet", "web:1", "")},
			{"/apis/apps/v1/namespaces/NS/statefulsets/web", workload("StatefulSet", "web:1", "volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]")},
			{jobs + "/migrate", job("web:1", "")},
			{services + "/web", `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`},
			{"/api/v1/namespaces/NS-new", `{apiVersion: v1, kind: Namespace, metadata: {name: NS-new}}`},
			{"/apis/rbac.authorization.k8s.io/v1/namespaces/NS/rolebindings/a:b", `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: "a:b"}, roleRef: {kind: Role, name: a}, subjects: [{kind: User, name: u}]}`},
		} {
			s.same(201, "APPLY", c[0]+"?dryRun=All&fieldManager=m", c[1])
			s.same(201, "POST", c[0][:strings.LastIndex(c[0], "/")]+"?dryRun=All", c[1])
		}
	})
}

func TestGenerationStatusAndImmutableFields(t *testing.T) {
	contract(t, func(s *session) {
		generation := func(method, path, body string) any {
			return at(s.want(200, method, deployments+"/web"+path, body), "metadata", "generation")
		}
		s.want(201, "APPLY", deployments+"/web?fieldManager=m", workload("Deployment", "web:1", "replicas: 0"))
		s.equal(generation("MERGE", "", `metadata: {labels: {a: b}}`), 1)
		s.equal(generation("MERGE", "", `spec: {minReadySeconds: 1}`), 2)
		s.equal(generation("MERGE", "", `metadata: {annotations: {a: b}}`), 3)
		s.equal(at(s.want(200, "MERGE", deployments+"/web", `status: {collisionCount: 7}`), "status", "collisionCount"), nil)
		s.equal(generation("MERGE", "/status", `{spec: {minReadySeconds: 2}, status: {collisionCount: 1}}`), 3)
		s.equal(at(s.want(200, "MERGE", deployments+"/web/scale?fieldManager=autoscaler", `spec: {replicas: 1}`), "spec"), tree{"replicas": 1})
		s.same(409, "APPLY", deployments+"/web?fieldManager=m", workload("Deployment", "web:1", "replicas: 0"))
		s.refused(422, "field is immutable", "MERGE", deployments+"/web", `spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}}`)

		s.want(201, "APPLY", jobs+"/migrate?fieldManager=m", job("web:1", ""))
		s.want(200, "APPLY", jobs+"/migrate?fieldManager=m", job("web:1", ""))
		s.refused(422, "field is immutable", "APPLY", jobs+"/migrate?fieldManager=m", job("web:2", ""))
		sets := "/apis/apps/v1/namespaces/NS/statefulsets"
		s.want(201, "POST", sets, workload("StatefulSet", "web:1", "replicas: 0"))
		s.same(422, "MERGE", sets+"/web", `spec: {serviceName: other}`)
		service := `{metadata: {name: a}, spec: {ports: [{port: 80}]}}`
		s.equal(s.want(201, "POST", services, service)["spec"], s.want(200, "PUT", services+"/a", service)["spec"])
		s.refused(422, "may not change once set", "MERGE", services+"/a", `spec: {clusterIP: None}`)
	})
}

func TestLists(t *testing.T) {
	contract(t, func(s *session) {
		for i, name := range []string{"c", "a", "d", "b"} {
			s.want(201, "POST", secrets, fmt.Sprintf(`{metadata: {name: %s, labels: {odd: "%d"}}, type: t%d}`, name, i%2, i))
		}
		names := func(list tree) []any { return column(list["items"], "metadata", "name") }
		s.equal(names(s.same(200, "GET", secrets+"?labelSelector=odd+in+(1)", "")), []string{"a", "b"})
		s.equal(names(s.same(200, "GET", secrets+"?fieldSelector=type=t2", "")), []string{"d"})
		s.equal(names(s.want(200, "GET", "/api/v1/secrets?fieldSelector=metadata.namespace=NS,metadata.name!=a", "")), []string{"b", "c", "d"})
		s.same(200, "GET", secrets+"?labelSelector=none", "")
		s.same(400, "GET", secrets+"?fieldSelector=data=x", "")
		s.want(400, "GET", secrets+"?labelSelector=a+b", "")
		s.want(400, "GET", secrets+"?continue=x", "")

		page := s.want(200, "GET", secrets+"?limit=3", "")
		s.want(200, "DELETE", secrets+"/d", "")
		s.want(201, "POST", secrets, `metadata: {name: e}`)
		rest := s.want(200, "GET", secrets+"?limit=3&continue="+text(page, "metadata", "continue"), "")
		s.equal([]any{names(page), names(rest), at(rest, "metadata", "continue")}, "[[a b c] [d] <nil>]")

		s.want(200, "DELETE", secrets+"?labelSelector=odd", "")
		s.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
		s.equal(names(s.same(200, "GET", secrets, "")), []string{"e"})
		s.accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
		s.same(200, "GET", secrets+"/e", "")
	})
}

func TestWatch(t *testing.T) {
	contract(t, func(s *session) {
		expect := func(query string, during func(), want ...string) {
			resp := s.open("GET", configMaps+"?watch=true&labelSelector=seen"+query, "")
			defer resp.Body.Close()
			during()
			events := json.NewDecoder(resp.Body)
			for _, kind := range want {
				var event tree
				if err := events.Decode(&event); err != nil {
					s.t.Fatal(err)
				}
				s.equal(text(event, "type")+" "+text(event, "object", "metadata", "name"), kind)
				s.note("event", event["object"])
			}
		}
		start := text(s.want(201, "POST", configMaps, configMap("name: old, labels: {seen: a}", "")), "metadata", "resourceVersion")
		s.want(201, "POST", configMaps, configMap("name: a", ""))
		s.want(200, "MERGE", configMaps+"/a", `metadata: {labels: {seen: a}}`)
		expect("&resourceVersion="+start, func() {
			s.want(200, "MERGE", configMaps+"/a", `data: {k: v}`)
			s.want(200, "MERGE", configMaps+"/a", `metadata: {labels: null}`)
			s.want(200, "DELETE", configMaps+"/old", "")
			s.want(201, "POST", configMaps, configMap("name: b, labels: {seen: a}", ""))
		}, "ADDED a", "MODIFIED a", "DELETED a", "DELETED old", "ADDED b")
		expect("", func() {}, "ADDED b")
	})
}

func TestFinalizersAndNamespaces(t *testing.T) {
	contract(t, func(s *session) {
		s.want(201, "POST", configMaps, configMap("name: held, finalizers: [example.com/hold]", ""))
		s.same(200, "DELETE", configMaps+"/held", "")
		s.refused(422, "no new finalizers", "MERGE", configMaps+"/held", `metadata: {finalizers: [example.com/hold, example.com/more]}`)
		s.want(201, "POST", secrets, `metadata: {name: a}`)
		s.same(403, "DELETE", "/api/v1/namespaces/default", "")
		s.equal(at(s.want(200, "DELETE", "/api/v1/namespaces/NS", ""), "status", "phase"), "Terminating")
		s.await(secrets+"/a", gone)
		s.same(403, "POST", secrets, `metadata: {name: b}`)
		s.want(200, "GET", "/api/v1/namespaces/NS", "")
		s.want(200, "MERGE", configMaps+"/held", `metadata: {finalizers: null}`)
		s.want(404, "GET", configMaps+"/held", "")
		s.await("/api/v1/namespaces/NS", gone)
	})
}

func TestOwnersAndDependents(t *testing.T) {
	contract(t, func(s *session) {
		web := s.want(201, "POST", deployments, workload("Deployment", "web:1", "replicas: 2"))
		set := column(s.await(replicaSets+"?labelSelector=app=web", count(1))["items"])[0]
		s.equal(column(at(set, "metadata", "ownerReferences"), "uid"), []any{at(web, "metadata", "uid")})
		s.equal(at(set, "metadata", "annotations", "deployment.kubernetes.io/revision"), 1)
		for _, pod := range column(s.await(pods+"?labelSelector=app=web", count(2))["items"], "metadata") {
			s.equal(column(at(pod, "ownerReferences"), "name"), []string{"web-" + text(pod, "labels", "pod-template-hash")})
		}
		s.want(200, "DELETE", deployments+"/web", "")
		s.await(pods, count(0))

		for _, policy := range []string{"Orphan", "Foreground"} {
			uid := at(s.want(201, "POST", secrets, `metadata: {name: owner}`), "metadata", "uid")
			name := strings.ToLower(policy)
			s.want(201, "POST", configMaps, configMap(fmt.Sprintf("name: %s, ownerReferences: [{apiVersion: v1, kind: Secret, name: owner, uid: %s, blockOwnerDeletion: true}]", name, uid), ""))
			if s.cfg.Transport == nil {
				s.letCollectorCatchUp()
			}
			s.want(200, "DELETE", secrets+"/owner", "propagationPolicy: "+policy)
			s.await(secrets+"/owner", gone)
		}
		s.await(configMaps+"/foreground", gone)
		s.equal(at(s.want(200, "GET", configMaps+"/orphan", ""), "metadata", "ownerReferences"), nil)
	})
}

// letCollectorCatchUp returns once the garbage collector has seen the ConfigMaps made so far.
func (s *session) letCollectorCatchUp() {
	s.want(201, "POST", configMaps, configMap("name: stray, ownerReferences: [{apiVersion: v1, kind: Secret, name: none, uid: none}]", ""))
	s.await(configMaps+"/stray", gone)
}

func TestAutoscalerVersions(t *testing.T) {
	contract(t, func(s *session) {
		path := func(version string) string {
			return "/apis/autoscaling/" + version + "/namespaces/NS/horizontalpodautoscalers/a?fieldManager=m"
		}
		const start = `kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}`
		s.want(201, "APPLY", path("v1"), `{apiVersion: autoscaling/v1, `+start+`, targetCPUUtilizationPercentage: 50}}`)
		s.note("v2", s.want(200, "GET", path("v2"), "")["spec"])
		s.want(200, "APPLY", path("v2"), `{apiVersion: autoscaling/v2, `+start+`, metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]}}`)
		s.equal(at(s.want(200, "GET", path("v1"), ""), "spec", "targetCPUUtilizationPercentage"), 60)
	})
}

func TestDiscoveryOfBuiltInKinds(t *testing.T) {
	var offered []string // in memory, which runs first
	contract(t, func(s *session) {
		var legacy, aggregated []string
		paths := []string{"/api/v1"}
		for _, versions := range column(s.want(200, "GET", "/apis", "")["groups"], "versions") {
			for _, version := range column(versions, "groupVersion") {
				paths = append(paths, fmt.Sprint("/apis/", version))
			}
		}
		for _, path := range paths {
			_, list := s.do("GET", path, "") // other tests' custom groups come and go
			for _, r := range column(list["resources"]) {
				legacy = append(legacy, fmt.Sprintln(list["groupVersion"], at(r, "name"), at(r, "kind"), at(r, "namespaced")))
			}
		}
		s.note("preferred", s.want(200, "GET", "/apis/autoscaling", ""))
		s.accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
		for _, versions := range column(s.want(200, "GET", "/api", "")["items"], "versions") {
			for _, r := range column(column(versions, "resources")[0]) {
				aggregated = append(aggregated, fmt.Sprintln(at(r, "resource"), at(r, "singularResource"), at(r, "scope"), at(r, "responseKind", "kind")))
			}
		}
		all := append(legacy, aggregated...)
		if offered == nil {
			offered = all
		}
		for _, entry := range append(offered, "apps/v1 deployments Deployment true\n", "pods pod Namespaced Pod\n") {
			if !slices.Contains(all, entry) {
				s.t.Errorf("not served: %s", entry)
			}
		}
		review := `spec: {resourceAttributes: {verb: get, resource: pods}}`
		s.accept = ""
		s.equal(at(s.want(201, "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review), "status", "allowed"), true)
	})
}
