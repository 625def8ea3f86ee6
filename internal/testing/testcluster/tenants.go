package testcluster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
)

type tree = map[string]any

// Namespace creates a namespace named after the test, with its default
// ServiceAccount. It is never deleted, as that costs the servers more than most tests do.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name := c.uniqueName(t)
	c.create(t, "/api/v1/namespaces", name, tree{})
	accounts := "/api/v1/namespaces/" + name + "/serviceaccounts"
	// The controller manager, if it runs, may be first; either way the account must come to exist.
	created := c.call(http.MethodPost, accounts, tree{"metadata": tree{"name": "default"}}, nil)
	if created != nil && c.call(http.MethodGet, accounts+"/default", nil, nil) != nil {
		t.Fatal(created)
	}
	return name
}

// User returns the configuration of a new ServiceAccount that may do only what
// rules allow: in the namespace or, if that is empty, in the whole cluster.
func (c *Cluster) User(t testing.TB, namespace string, rules ...rbacv1.PolicyRule) *rest.Config {
	t.Helper()
	name, home := c.uniqueName(t), cmp.Or(namespace, "default")
	accounts := "/api/v1/namespaces/" + home + "/serviceaccounts"
	c.create(t, accounts, name, tree{})

	// The authorizer learns of roles by watching. A right to a made-up resource shows when it has.
	marker := rbacv1.PolicyRule{APIGroups: []string{"testcluster.invalid"}, Resources: []string{"markers"}, Verbs: []string{"get"}}
	kind, prefix := "ClusterRole", "/apis/rbac.authorization.k8s.io/v1/"
	if namespace != "" {
		kind, prefix = "Role", prefix+"namespaces/"+namespace+"/"
	}
	c.create(t, prefix+strings.ToLower(kind)+"s", name, tree{"rules": append([]rbacv1.PolicyRule{marker}, rules...)})
	c.create(t, prefix+strings.ToLower(kind)+"bindings", name, tree{
		"roleRef":  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name},
		"subjects": []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: home, Name: name}},
	})
	review := tree{"spec": tree{
		"user":               "system:serviceaccount:" + home + ":" + name,
		"resourceAttributes": tree{"namespace": namespace, "group": marker.APIGroups[0], "resource": marker.Resources[0], "verb": "get"},
	}}
	var reply struct {
		Status struct {
			Allowed bool
			Token   string
		}
	}
	err := c.await(func() error {
		if err := c.call(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", review, &reply); err != nil || reply.Status.Allowed {
			return err
		}
		return errors.New("the role has not taken effect")
	})
	if err == nil {
		err = c.call(http.MethodPost, accounts+"/"+name+"/token", tree{"spec": tree{"expirationSeconds": 86400}}, &reply)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c.config(reply.Status.Token)
}

func (c *Cluster) create(t testing.TB, collection, name string, object tree) {
	t.Helper()
	object["metadata"] = tree{"name": name}
	if err := c.call(http.MethodPost, collection, object, nil); err != nil {
		t.Fatal(err)
	}
}

// call makes one request as the administrator, with JSON in and out where those are not nil.
func (c *Cluster) call(method, path string, in tree, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	req, err := http.NewRequest(method, c.host+path, &body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return err
	case resp.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, data)
	case out != nil:
		return json.Unmarshal(data, out)
	}
	return nil
}
