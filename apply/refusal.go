package apply

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/internal/preflight"
	"github.com/fairlead-sdk/fairlead/internal/redact"
)

// Reason says who refused a write, and why.
type Reason string

// The reasons for which a write is refused.
const (
	// ReasonInvalid: a value is wrong, or of the wrong type.
	ReasonInvalid Reason = preflight.Invalid
	// ReasonUnknownField: the kind's schema does not have a field.
	ReasonUnknownField Reason = preflight.UnknownField
	// ReasonImmutable: a field cannot change while the object exists.
	ReasonImmutable Reason = preflight.Immutable
	// ReasonUnknownKind: the kind is not served, or not at that version. It is
	// the reason that a plan shows; the error is an [*UnknownKindError].
	ReasonUnknownKind Reason = preflight.UnknownKind
	// ReasonNamespaceMissing: the object's namespace does not exist.
	ReasonNamespaceMissing Reason = preflight.NamespaceMissing
	// ReasonNotFound: something that the object refers to does not exist, such
	// as a pod's ServiceAccount or a binding's Role.
	ReasonNotFound Reason = preflight.NotFound
	// ReasonTerminating: the object's namespace or CRD is being deleted.
	ReasonTerminating Reason = preflight.Terminating
	// ReasonForbidden: the user may not make this request.
	ReasonForbidden Reason = preflight.Forbidden
	// ReasonEscalation: a role or binding grants permissions that the user lacks.
	ReasonEscalation Reason = preflight.Escalation
	// ReasonQuota: a ResourceQuota or LimitRange does not allow the object.
	ReasonQuota Reason = preflight.Quota
	// ReasonPolicy: Pod Security, an admission policy or another of the
	// server's own admission checks does not allow the object.
	ReasonPolicy Reason = preflight.Policy
	// ReasonWebhook: an admission webhook denied the request.
	ReasonWebhook Reason = preflight.Webhook
	// ReasonWebhookUnreachable: an admission or conversion webhook did not answer.
	ReasonWebhookUnreachable Reason = preflight.WebhookUnreachable
	// ReasonAllocated: a node port or cluster IP is in use.
	ReasonAllocated Reason = preflight.Allocated
	// ReasonExists: someone else has created an object of that name.
	ReasonExists Reason = preflight.Exists
)

// Cause is one fault in a refused object.
type Cause struct {
	// Field is the path as the server writes it, such as
	// spec.containers[0].image. It is empty if the server names none.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// RefusedError reports that the server will not accept a write. It holds no
// Secret value, even if the server's answer did.
type RefusedError struct {
	Object  Ref     `json:"object"`
	Reason  Reason  `json:"reason"`
	Message string  `json:"message"`
	Causes  []Cause `json:"causes,omitempty"`
	err     error
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("%s was refused: %s", e.Object, e.Message)
}

// Unwrap returns the server's status, for apimachinery's IsForbidden and similar
// functions.
func (e *RefusedError) Unwrap() error { return e.err }

func invalid(ref Ref, causes ...Cause) *RefusedError {
	return &RefusedError{Object: ref, Reason: ReasonInvalid, Message: joinCauses(causes), Causes: causes}
}

func joinCauses(causes []Cause) string {
	texts := make([]string, len(causes))
	for i, cause := range causes {
		texts[i] = cause.Message
		if cause.Field != "" {
			texts[i] = cause.Field + ": " + cause.Message
		}
	}
	return strings.Join(texts, "; ")
}

// isRefusal reports whether the server will not accept a write as things stand.
func isRefusal(err error) bool {
	return errors.As(err, new(*RefusedError)) || errors.As(err, new(*UnknownKindError))
}

func refusedFor(err error, reasons ...Reason) bool {
	var refused *RefusedError
	return errors.As(err, &refused) && slices.Contains(reasons, refused.Reason)
}

// dryRunUnsupported matches the ways in which a server says that it cannot try
// a write: an old webhook has side effects, or an aggregated API has no dry run.
var dryRunUnsupported = regexp.MustCompile(`(?i)not support\w* dry.?run|dry.?run\W+(\w+ ){0,3}(not supported|unsupported|disabled)`)

const noDryRunWarning = "not checked, because the server cannot dry-run it"

func cannotDryRun(err error) bool {
	var status *apierrors.StatusError
	return errors.As(err, &status) && dryRunUnsupported.MatchString(status.ErrStatus.Message)
}

// explainFailure turns the failure of a write into a *RefusedError if the server
// refused it, and in any case removes the given secrets from it.
func explainFailure(ref Ref, err error, hidden *redact.Set) error {
	var failure *apierrors.StatusError
	if !errors.As(err, &failure) {
		return fmt.Errorf("%s: %w", ref, err)
	}
	status := failure.ErrStatus
	reason, causes := classify(status)
	message := status.Message
	if len(causes) > 0 && (reason == ReasonInvalid || reason == ReasonUnknownField || reason == ReasonImmutable || reason == ReasonAllocated) {
		for i := range causes {
			causes[i].Message = hidden.Text(causes[i].Message)
		}
		message = joinCauses(causes)
	} else {
		message, causes = hidden.Text(message), nil
	}
	clean := &apierrors.StatusError{ErrStatus: metav1.Status{Status: status.Status, Code: status.Code, Reason: status.Reason, Message: message}}
	if reason == "" {
		if apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
			clean.ErrStatus.Details = status.Details // paths and owners, but no values
		}
		return fmt.Errorf("%s: %w", ref, clean)
	}
	return &RefusedError{Object: ref, Reason: reason, Message: message, Causes: causes, err: clean}
}

// classify returns no reason for a failure that is not the object's or the user's.
func classify(status metav1.Status) (Reason, []Cause) {
	says := func(phrases ...string) bool { return containsAny(status.Message, phrases...) }
	switch {
	case says("admission webhook") && says("denied the request"):
		return ReasonWebhook, nil
	case says("failed calling webhook", "conversion webhook for"):
		return ReasonWebhookUnreachable, nil
	case says("ValidatingAdmissionPolicy '", "policy '") && says("denied request"):
		return ReasonPolicy, nil
	}
	if causes := decodingCauses(status.Message); len(causes) > 0 {
		if slices.ContainsFunc(causes, func(c Cause) bool { return c.Message != unknownField }) {
			return ReasonInvalid, causes
		}
		return ReasonUnknownField, causes
	}
	switch status.Code {
	case http.StatusUnprocessableEntity:
		return classifyInvalid(status)
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		return ReasonInvalid, nil
	case http.StatusForbidden, http.StatusMethodNotAllowed:
		return classifyForbidden(status.Message), nil
	case http.StatusNotFound:
		switch {
		case strings.HasPrefix(status.Message, `namespaces "`):
			return ReasonNamespaceMissing, nil
		case says(`" not found`):
			return ReasonNotFound, nil
		}
		return ReasonUnknownKind, nil
	}
	switch {
	case status.Reason == metav1.StatusReasonAlreadyExists:
		return ReasonExists, nil
	case says("request is too large", "larger than max"):
		return ReasonInvalid, nil
	case says("range is full"):
		return ReasonAllocated, nil
	}
	return "", nil
}

func classifyForbidden(message string) Reason {
	says := func(phrases ...string) bool { return containsAny(message, phrases...) }
	switch {
	case says("attempting to grant RBAC permissions", "must have cluster-admin privileges"):
		return ReasonEscalation
	case says(" cannot ") && says(`User "`):
		return ReasonForbidden
	case says("is being terminated", "custom resource definition is terminating"):
		return ReasonTerminating
	case says("exceeded quota", "failed quota", "status unknown for quota", "insufficient quota", " usage per ", "limit to request ratio"):
		return ReasonQuota
	case says("violates PodSecurity"):
		return ReasonPolicy
	case says("not found", "was found", "does not exist"):
		return ReasonNotFound
	case says(`User "`):
		return ReasonForbidden
	}
	return ReasonPolicy
}

func classifyInvalid(status metav1.Status) (Reason, []Cause) {
	if status.Details == nil {
		return ReasonInvalid, nil
	}
	reason := ReasonInvalid
	var causes []Cause
	for _, cause := range status.Details.Causes {
		// The conclusion follows the offending value, which may say anything.
		conclusion := cause.Message
		if i := strings.LastIndex(conclusion, ": "); i >= 0 && cause.Type != metav1.CauseTypeForbidden {
			conclusion = conclusion[i:]
		}
		switch {
		case saysImmutable(conclusion):
			reason = ReasonImmutable
		case strings.Contains(conclusion, "already allocated") && reason == ReasonInvalid:
			reason = ReasonAllocated
		}
		message := cause.Message
		if len(message) > longestEcho && conclusion != message {
			message = "Invalid value" + conclusion
		}
		field := cause.Field
		if field == "<nil>" {
			field = ""
		}
		causes = append(causes, Cause{Field: field, Message: message})
	}
	return reason, causes
}

func saysImmutable(conclusion string) bool {
	return containsAny(conclusion, "immutable", "may not change", "may not be changed", "cannot change", "cannot be changed",
		"can not be changed", "may not add or remove") || strings.Contains(conclusion, "updates to ") && strings.Contains(conclusion, "forbidden")
}

const (
	unknownField = "unknown field"
	// longestEcho is the length past which a message is mostly the server's
	// print-out of a whole structure, such as a Job's pod template.
	longestEcho = 600
)

// decodingCauses finds the fields in the server's complaints about an object
// that it could not decode. These come as prose, with codes from 400 to 500, and
// may quote the whole object.
func decodingCauses(message string) []Cause {
	var causes []Cause
	if _, rest, ok := strings.Cut(message, "failed to create typed patch object"); ok {
		_, rest, _ = strings.Cut(rest, "): ")
		for line := range strings.Lines(strings.TrimPrefix(rest, "errors:\n")) {
			field, problem, ok := strings.Cut(strings.TrimSpace(line), ": ")
			if !ok || !strings.HasPrefix(field, ".") {
				continue
			}
			problem, _, _ = strings.Cut(problem, ", got ")
			if problem == "field not declared in schema" {
				problem = unknownField
			}
			causes = append(causes, Cause{Field: field[1:], Message: problem})
		}
		if len(causes) == 0 {
			causes = []Cause{{Message: rest}}
		}
		return causes
	}
	if i := strings.LastIndex(message, "strict decoding error: "); i >= 0 {
		for _, match := range regexp.MustCompile(`(unknown|duplicate) field "([^"]*)"`).FindAllStringSubmatch(message[i:], -1) {
			causes = append(causes, Cause{Field: match[2], Message: match[1] + " field"})
		}
		return causes
	}
	if i := strings.LastIndex(message, "json: cannot unmarshal "); i >= 0 {
		if match := regexp.MustCompile(`^json: cannot unmarshal (\w+).* into Go struct field \w*\.(\S+) of type (\S+)`).FindStringSubmatch(message[i:]); match != nil {
			return []Cause{{Field: match[2], Message: "expected " + match[3] + ", got " + match[1]}}
		}
	}
	if _, rest, ok := strings.Cut(message, "unable to convert unstructured object"); ok {
		_, rest, _ = strings.Cut(rest, ": ")
		return []Cause{{Message: rest}}
	}
	if _, rest, ok := strings.Cut(message, `patch: Invalid value: "`); ok {
		if i := strings.LastIndex(rest, `}": `); i >= 0 {
			return []Cause{{Message: rest[i+len(`}": `):]}}
		}
	}
	return nil
}

// undecodable finds the fields behind the two complaints for which the server
// names none: bad base64 and a bad quantity.
func (t *target) undecodable(failure error) (causes []Cause) {
	base64Failed := strings.Contains(failure.Error(), "illegal base64 data")
	quantityFailed := containsAny(failure.Error(), resource.ErrFormatWrong.Error(), resource.ErrSuffix.Error())
	if !base64Failed && !quantityFailed || !t.kind.isBuiltIn() {
		return nil
	}
	var walk func(value any, parent, name, path string)
	walk = func(value any, parent, name, path string) {
		switch value := value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				walk(value[key], name, key, path+"."+key)
			}
		case []any:
			for i, item := range value {
				walk(item, "", "", fmt.Sprintf("%s[%d]", path, i))
			}
		case string:
			if base64Failed && (parent == "binaryData" || parent == "data" && t.ref.isSecret() || name == "caBundle") {
				if _, err := base64.StdEncoding.DecodeString(value); err != nil {
					causes = append(causes, Cause{Field: path[1:], Message: "the value is not base64"})
				}
			}
			if quantityFailed && (parent == "limits" || parent == "requests" || parent == "hard" || parent == "capacity" || name == "sizeLimit") {
				if _, err := resource.ParseQuantity(value); err != nil {
					causes = append(causes, Cause{Field: path[1:], Message: fmt.Sprintf("%q is not a quantity, such as 500m or 2Gi", value)})
				}
			}
		}
	}
	walk(t.desired, "", "", "")
	return causes
}

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
