package action_test

import (
	"errors"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/kube"
)

func TestRecordsInAnotherNamespace(t *testing.T) {
	r := newRig(t)
	apart := release.Key{Namespace: r.cluster.Namespace(t), Name: "web"}
	r.key.StorageNamespace = apart.Namespace
	r.deploy(r.source(configMap("a", "1")), plain)
	r.equal(r.field("ConfigMap/a", "metadata.annotations")+r.kubectl("", "get", "secrets", "-o", "name"),
		"map[meta.helm.sh/release-name:web meta.helm.sh/release-namespace:"+r.key.Namespace+"]")

	// The records themselves say where the objects are.
	must(r.client.Deploy(t.Context(), apart, r.source(configMap("a", "2")), plain))(t)
	if listed := must(r.client.List(t.Context(), action.ListOptions{Namespace: apart.Namespace}))(t); len(listed) != 1 || listed[0].Key != r.key {
		t.Errorf("listed %v", listed)
	}
	r.equal(r.configMaps()+" "+r.history(), "a=2 1:superseded 2:deployed")
	r.uninstall()
	r.equal(r.configMaps()+r.history(), "")
}

func TestACopyOfTheRecordsLeavesTheOriginalAlone(t *testing.T) {
	r := newRig(t)
	record := r.deploy(r.source(configMap("a", "1")), plain).Release
	record.StorageNamespace = r.cluster.Namespace(t) // as a restore from backup stores it
	if err := must(kube.New(r.cluster.Config(), kube.Options{}))(t).Create(t.Context(), record); err != nil {
		t.Fatal(err)
	}
	must(r.client.Uninstall(t.Context(), record.Location(), action.UninstallOptions{}))(t)
	r.equal(r.configMaps()+" "+r.history(), "a=1 1:deployed")
}

func TestTestingAMissingReleaseSendsTheLastEvent(t *testing.T) {
	r := newRig(t)
	_, err := r.client.Test(t.Context(), r.key, action.TestOptions{OnEvent: r.record})
	if !errors.Is(err, action.ErrNotFound) || len(r.events) != 2 || r.events[0].Type != action.EventStarted || r.events[1].Type != action.EventFinished {
		t.Errorf("got %v, and the events %v", err, r.events)
	}
}
