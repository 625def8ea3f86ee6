package memcluster_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
)

// judge returns what the SDK makes of an object: its state, then each problem with its log.
func (s *session) judge(path string) string {
	s.t.Helper()
	client, err := apply.New(s.cfg, apply.Options{})
	if err != nil {
		s.t.Fatal(err)
	}
	object := &unstructured.Unstructured{Object: s.want(200, "GET", path, "")}
	statuses, err := client.Status(s.t.Context(), []*unstructured.Unstructured{object}, apply.WaitOptions{Jobs: true})
	if err != nil {
		s.t.Fatal(err)
	}
	words := []string{string(statuses[0].State)}
	for _, cause := range statuses[0].Causes {
		words = append(append(words, string(cause.Problem)), cause.Log...)
	}
	return strings.Join(words, " ")
}

func scripted(t *testing.T, scripts ...memcluster.Script) (*session, *memcluster.Cluster) {
	cluster := memcluster.New(memcluster.Options{})
	if err := cluster.Script(scripts...); err != nil {
		t.Fatal(err)
	}
	return inMemory(t, cluster), cluster
}

func TestOutcomesAreDiagnosed(t *testing.T) {
	for outcome, want := range map[memcluster.Outcome]string{
		memcluster.Succeed: "Ready", memcluster.NeverReady: "Pending", memcluster.Crash: "Pending Crash boom",
		memcluster.FailPull: "Pending ImagePull", memcluster.Unschedulable: "Pending Unschedulable",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s, cluster := scripted(t, memcluster.Script{Image: "web:*", Outcome: outcome, Log: "boom\n"})
			var paths []string
			for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
				path := fmt.Sprintf("/apis/apps/v1/namespaces/NS/%ss/web", strings.ToLower(kind))
				s.want(201, "APPLY", path+"?fieldManager=m", workload(kind, "web:1", ""))
				s.equal(s.judge(path), want)
				paths = append(paths, path)
			}
			s.want(201, "POST", jobs, job("web:1", ""))
			s.equal(s.judge(jobs+"/migrate"), strings.Replace(want, "Pending Crash", "Failed Crash", 1))

			if err := cluster.Script(); err != nil {
				t.Fatal(err)
			}
			for _, path := range paths {
				s.equal(s.judge(path), "Ready")
			}
			s.equal(s.judge(jobs+"/migrate") == "Ready", outcome != memcluster.Crash)
		})
	}
}

func TestRolloutKeepsOldPodsUntilNewOnesAreReady(t *testing.T) {
	s, _ := scripted(t, memcluster.Script{Namespace: "in-*", Workload: "web", Image: "web:2", Outcome: memcluster.FailPull})
	for _, step := range [][3]string{{"web:1", "Ready", "2"}, {"web:2", "Pending ImagePull", "4"}, {"web:1", "Ready", "2"}, {"web:3", "Ready", "2"}} {
		s.do("APPLY", deployments+"/web?fieldManager=m", workload("Deployment", step[0], "replicas: 2, revisionHistoryLimit: 1"))
		s.equal(s.judge(deployments+"/web"), step[1])
		s.equal(len(column(s.want(200, "GET", pods, "")["items"])), step[2])
	}
	s.equal(at(s.want(200, "GET", deployments+"/web", ""), "metadata", "annotations", "deployment.kubernetes.io/revision"), 4)
	s.await(replicaSets, count(2))

	s.want(200, "DELETE", pods, "")
	s.await(pods, count(2))
	s.want(200, "DELETE", deployments+"/web", "propagationPolicy: Orphan")
	s.want(201, "POST", deployments, workload("Deployment", "web:3", "replicas: 1000000"))
	s.equal(s.judge(deployments+"/web"), "Ready")
	s.await(pods, count(100))
	s.want(200, "DELETE", deployments+"/web", "propagationPolicy: Foreground")
	s.await(pods, count(0))
}

func TestRecreatedStatefulSetAdoptsItsPods(t *testing.T) {
	s, _ := scripted(t)
	const sets = "/apis/apps/v1/namespaces/NS/statefulsets"
	set := workload("StatefulSet", "web:1", "replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]")
	s.want(201, "POST", sets, set)
	s.want(200, "DELETE", sets+"/web", "propagationPolicy: Orphan")
	s.want(201, "POST", sets, set)
	s.equal(s.judge(sets+"/web"), "Ready")
	s.want(200, "DELETE", sets+"/web", "")
	s.await(pods, count(0))
	s.equal(s.judge("/api/v1/namespaces/NS/persistentvolumeclaims/data-web-1"), "Ready")
}

func TestOtherKindsBecomeReady(t *testing.T) {
	s, _ := scripted(t)
	for path, body := range map[string]string{
		services: `{metadata: {name: a}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`,
		pods:     `{metadata: {name: a}, spec: {initContainers: [{name: i, image: i}], containers: [{name: c, image: c}]}}`,
		"/apis/policy/v1/namespaces/NS/poddisruptionbudgets": `{metadata: {name: a}, spec: {minAvailable: 1}}`,
		"/apis/apiregistration.k8s.io/v1/apiservices":        `{metadata: {name: a}, spec: {group: a}}`,
		"/api/v1/namespaces/NS/replicationcontrollers":       `{metadata: {name: a}, spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}}`,
	} {
		s.want(201, "POST", path, body)
		s.equal(s.judge(path+"/a"), "Ready")
	}
	s.want(201, "POST", jobs, job("web:1", "ttlSecondsAfterFinished: 0"))
	s.await(jobs+"/migrate", gone)
}

func TestLogsAndInitContainers(t *testing.T) {
	s, _ := scripted(t, memcluster.Script{Image: "init", Outcome: memcluster.Crash, Log: "a\nb\nc\n"})
	s.want(201, "POST", pods, `{metadata: {name: a}, spec: {initContainers: [{name: init, image: init}], containers: [{name: main, image: main}]}}`)
	s.equal(s.judge(pods+"/a"), "Pending Crash a b c")
	s.equal(s.want(200, "GET", pods+"/a/log?container=init&previous=true&tailLines=2&limitBytes=3", "")["text"], "b\nc")
	s.refused(400, "waiting to start", "GET", pods+"/a/log", "")
	s.refused(400, "not valid", "GET", pods+"/a/log?container=other", "")
}

func TestBadScriptsAreRefused(t *testing.T) {
	for _, bad := range []memcluster.Script{{Image: "["}, {Outcome: 99}} {
		if err := memcluster.New(memcluster.Options{}).Script(bad); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}
