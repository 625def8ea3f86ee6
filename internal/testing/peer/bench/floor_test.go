//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/render"
)

// inFlight is fairlead's default bound on requests, which its peers get too.
const inFlight = 32

// objects returns the generated chart's objects as a release would write them.
func (s *side) objects(want state) []*unstructured.Unstructured {
	c := want.of(s.t, generated(s.t, baseObjects))
	rendered := must(must(sourceOf(c))(s.t).Render(s.t.Context(), render.Input{Name: releaseName, Namespace: s.namespace, Values: c.values}))(s.t)
	var objects []*unstructured.Unstructured
	for _, o := range rendered.Objects {
		u := o.DeepCopy()
		u.SetNamespace(s.namespace)
		u.SetAnnotations(map[string]string{"meta.helm.sh/release-name": releaseName, "meta.helm.sh/release-namespace": s.namespace})
		check(s.t, unstructured.SetNestedField(u.Object, "Helm", "metadata", "labels", "app.kubernetes.io/managed-by"))
		objects = append(objects, u)
	}
	return objects
}

// bareClient does the least that a deploy with a preflight can: it dry-runs and
// then applies bodies that are already encoded, and decodes no reply.
type bareClient struct {
	*side
	host string
	http *http.Client
}

func (b bareClient) deploy(want state) cost {
	var addresses []string
	var bodies [][]byte
	for _, o := range b.objects(want) {
		root := map[bool]string{false: "api", true: "apis"}[strings.Contains(o.GetAPIVersion(), "/")]
		addresses = append(addresses, fmt.Sprintf("%s/%s/%s/namespaces/%s/%ss/%s?fieldManager=helm&fieldValidation=Ignore",
			b.host, root, o.GetAPIVersion(), b.namespace, strings.ToLower(o.GetKind()), o.GetName()))
		bodies = append(bodies, must(o.MarshalJSON())(b.t))
	}
	pass := func(query string) error {
		return parallel.Each(b.t.Context(), len(bodies), inFlight, func(i int) error { return b.apply(addresses[i]+query, bodies[i]) })
	}
	took := b.measure("", func() error {
		if err := pass("&dryRun=All"); err != nil {
			return err
		}
		return pass("")
	})
	b.expectObjects(baseObjects, 1, want)
	return took
}

func (b bareClient) apply(address string, body []byte) error {
	request, err := http.NewRequestWithContext(b.t.Context(), http.MethodPatch, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/apply-patch+yaml")
	reply, err := b.http.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("%s: %s", address, reply.Status)
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}

func compareFloor(t *testing.T, out *table) {
	cluster, c := startCluster(t), generated(t, baseObjects)
	var bare, ours [2][]cost
	var helm, unchecked []cost
	for range *rounds {
		helmSide, ourSide := bothSides(t, cluster)
		helm = append(helm, helmSide.deploy("", loaded.install, c, baseObjects, installed))
		ours[0] = append(ours[0], ourSide.deploy("floor-install", loaded.install, c, baseObjects, installed))
		ours[1] = append(ours[1], ourSide.deploy("floor-upgrade", loaded.upgrade, c, baseObjects, allChanged))

		s := newSide(t, cluster, cluster.Namespace(t), true)
		config := s.meter.config(cluster.Config())
		b := bareClient{s, config.Host, must(rest.HTTPClientFor(config))(t)}
		bare[0], bare[1] = append(bare[0], b.deploy(installed)), append(bare[1], b.deploy(allChanged))

		s = newSide(t, cluster, cluster.Namespace(t), true)
		sdk := s.sdk.(fairleadSDK)
		sdk.noPreflight = true
		s.sdk = sdk
		unchecked = append(unchecked, s.deploy("no-preflight", loaded.install, c, baseObjects, installed))
	}
	for i, stage := range stages[:2] {
		floor, took := median(bare[i]), median(ours[i])
		out.add(row{fmt.Sprintf("%s (%d objects), beside a bare client", stage.work, baseObjects), floor.String(), took.String(),
			floor.seconds / took.seconds, "at most 15% slower", took.seconds <= 1.15*floor.seconds})
	}
	out.add(faster(fmt.Sprintf("Install with `NoPreflight` (%d objects)", baseObjects), median(helm), median(unchecked), 2))
}
