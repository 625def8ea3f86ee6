package memcluster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// maxBody is the real server's limit.
const maxBody = 3 << 20

// request is a call on a resource.
type request struct {
	*http.Request
	access    authorizationv1.ResourceAttributes
	resource  *resource
	query     url.Values
	body      []byte
	mediaType string
}

func (r *request) key() key { return key{r.resource.name, r.access.Namespace, r.access.Name} }

func (r *request) flag(name string) bool {
	set, _ := strconv.ParseBool(r.query.Get(name))
	return set
}

// number returns a parameter that must be a whole number, 0 if it is absent.
func (r *request) number(name string) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(r.query.Get(name), "0"), 10, 64)
	if err != nil || n < 0 {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("%s: %q is not a whole number", name, r.query.Get(name)))
	}
	return n, nil
}

// reply's body is sent as JSON, unless there is a stream.
type reply struct {
	code        int
	contentType string
	body        any
	stream      io.ReadCloser
	warnings    []string
}

type transport struct{ cluster *Cluster }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.cluster.check(); err != nil {
		return nil, err
	}
	var body []byte
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if body, err = io.ReadAll(io.LimitReader(req.Body, maxBody+1)); err != nil {
			return nil, err
		}
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	answer, err := t.cluster.serve(req, body)
	if err != nil {
		status := statusOf(err)
		answer = reply{code: int(status.Code), body: status}
	}
	code := cmp.Or(answer.code, http.StatusOK)
	resp := &http.Response{
		StatusCode: code, Status: fmt.Sprintf("%d %s", code, http.StatusText(code)), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Request: req, Body: answer.stream, ContentLength: -1,
		Header: http.Header{"Content-Type": {cmp.Or(answer.contentType, runtime.ContentTypeJSON)}, "Date": {time.Now().UTC().Format(http.TimeFormat)}},
	}
	for _, text := range answer.warnings {
		if header, err := utilnet.NewWarningHeader(299, "-", text); err == nil {
			resp.Header.Add("Warning", header)
		}
	}
	if resp.Body == nil {
		data, err := json.Marshal(answer.body)
		if err != nil {
			return nil, err
		}
		resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
	}
	return resp, nil
}

// statusOf reports an error that has no status of its own as the real server does, with a bare 500.
func statusOf(err error) metav1.Status {
	status := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: err.Error()}
	if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status = known.Status()
	}
	status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
	return status
}

func failure(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

func errNoSuchPath() error {
	return failure(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
}

func errMediaType(mediaType string) error {
	return failure(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType, "the body of the request was in an unknown format: "+mediaType)
}

func (c *Cluster) serve(req *http.Request, body []byte) (reply, error) {
	path := strings.Split(strings.Trim(req.URL.Path, "/"), "/")
	prefix := map[string]int{"api": 2, "apis": 3}[path[0]]
	switch {
	case len(body) > maxBody:
		return reply{}, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", maxBody))
	case path[0] == "version":
		return reply{body: c.versionInfo()}, nil
	case prefix == 0:
		return reply{}, errNoSuchPath()
	case len(path) <= prefix:
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.discover(path, req.Header.Get("Accept"))
	}
	r := &request{Request: req, query: req.URL.Query(), body: body}
	r.mediaType, _, _ = mime.ParseMediaType(req.Header.Get("Content-Type")) // an unusable type is refused where a body is read
	if err := r.route(path[1:prefix], path[prefix:]); err != nil {
		return reply{}, err
	}
	a := r.access
	gvr := schema.GroupVersionResource{Group: a.Group, Version: a.Version, Resource: a.Resource}
	if gvr.GroupResource() == accessReviews {
		return c.reviewAccess(r)
	}
	// The caller's function runs outside the lock, so that it may use the cluster.
	if !c.allows(a) {
		return reply{}, errForbidden(a)
	}
	create := a
	create.Verb = "create"
	mayCreate := r.mediaType != applyPatch || c.allows(create)

	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.runControllers()
	r.resource = c.find(gvr)
	switch res := r.resource; {
	case res == nil, a.Subresource != "" && !slices.Contains(res.subresources(), a.Subresource),
		!res.namespaced && a.Namespace != "", res.namespaced && a.Namespace == "" && a.Verb != "list" && a.Verb != "watch":
		return reply{}, errNoSuchPath()
	case !mayCreate && c.get(r.key()) == nil:
		return reply{}, errForbidden(create)
	}
	return c.dispatch(r)
}

// route reads the resource and verb from the parts of the path up to, and after, the version.
func (r *request) route(groupVersion, path []string) error {
	a := &r.access
	a.Version, a.Group = groupVersion[len(groupVersion)-1], strings.Join(groupVersion[:len(groupVersion)-1], "")
	if len(path) > 2 && path[0] == "namespaces" && path[2] != "status" {
		a.Namespace, path = path[1], path[2:]
	}
	if len(path) > 3 {
		return errNoSuchPath()
	}
	path = append(path, "", "")
	a.Resource, a.Name, a.Subresource = path[0], path[1], path[2]
	verbs := map[string]string{http.MethodGet: "get", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}
	if a.Name == "" {
		verbs = map[string]string{http.MethodGet: "list", http.MethodPost: "create", http.MethodDelete: "deletecollection"}
	}
	if a.Verb = verbs[cmp.Or(r.Method, http.MethodGet)]; a.Verb == "list" && r.flag("watch") {
		a.Verb = "watch"
	}
	return nil
}

func (c *Cluster) dispatch(r *request) (reply, error) {
	switch verb, sub := r.access.Verb, r.access.Subresource; {
	case verb == "get" && sub == "log":
		return c.serveLog(r)
	case sub == "log":
	case verb == "get":
		return c.serveGet(r)
	case verb == "list":
		return c.serveList(r)
	case verb == "watch":
		return c.serveWatch(r)
	case verb == "create", verb == "update", verb == "patch":
		return c.serveWrite(r)
	case sub == "" && (verb == "delete" || verb == "deletecollection"):
		return c.serveDelete(r)
	}
	return reply{}, apierrors.NewMethodNotSupported(r.resource.name, r.Method)
}

func errForbidden(a authorizationv1.ResourceAttributes) error {
	scope := "at the cluster scope"
	if a.Namespace != "" {
		scope = fmt.Sprintf("in the namespace %q", a.Namespace)
	}
	return apierrors.NewForbidden(schema.GroupResource{Group: a.Group, Resource: a.Resource}, a.Name,
		fmt.Errorf("User %q cannot %s resource %q in API group %q %s", //nolint:staticcheck // clients match the real server's wording
			"memcluster", a.Verb, strings.TrimSuffix(a.Resource+"/"+a.Subresource, "/"), a.Group, scope))
}

func (c *Cluster) reviewAccess(r *request) (reply, error) {
	if r.access.Verb != "create" {
		return reply{}, apierrors.NewMethodNotSupported(accessReviews, r.Method)
	}
	var review authorizationv1.SelfSubjectAccessReview
	if err := json.Unmarshal(r.body, &review); err != nil {
		return reply{}, apierrors.NewBadRequest(err.Error())
	}
	review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"))
	review.Status.Allowed = review.Spec.ResourceAttributes == nil || c.allows(*review.Spec.ResourceAttributes)
	return reply{code: http.StatusCreated, body: review}, nil
}
