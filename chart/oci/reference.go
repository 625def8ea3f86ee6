package oci

import (
	_ "crypto/sha256" // registers the digest algorithm
	"strings"

	"oras.land/oras-go/v2/registry"

	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// Scheme starts every reference to a registry.
const Scheme = "oci://"

// Reference names a chart in a registry: oci://HOST/PATH[:TAG][@DIGEST].
type Reference struct {
	// Registry is the host, with its port if it has one.
	Registry string
	// Repository is the path, which ends in the chart's name.
	Repository string
	// Tag is spelled as the chart's version is. A registry allows no "+", so
	// there it is stored as "_".
	Tag string
	// Digest is that of the manifest. If set, it alone decides the content.
	Digest string
}

// ParseReference reads a reference that starts with oci://.
func ParseReference(text string) (Reference, error) {
	invalid := func(reason string) (Reference, error) {
		return Reference{}, &remote.ReferenceError{Reference: text, Reason: reason}
	}
	rest, ok := strings.CutPrefix(text, Scheme)
	if !ok {
		return invalid("a registry reference starts with " + Scheme)
	}
	var r Reference
	r.Registry, rest, _ = strings.Cut(rest, "/")
	if err := checkRegistry(r.Registry); err != nil {
		return invalid("it does not start with a host and optional port; credentials go in the options")
	}
	rest, digest, pinned := strings.Cut(strings.TrimRight(rest, "/"), "@")
	rest, tag, tagged := strings.Cut(rest, ":")
	r.Repository, r.Tag, r.Digest = rest, tag, digest
	if versionOf(tag) != tag && versions.Valid(versionOf(tag)) {
		r.Tag = versionOf(tag)
	}
	switch {
	case (registry.Reference{Repository: r.Repository}).ValidateRepository() != nil:
		return invalid("the path must end in the chart's name, and hold only lower-case letters, digits and separators")
	case tagged && !isTag(tag):
		return invalid("invalid tag")
	case pinned && (!strings.HasPrefix(digest, "sha256:") || (registry.Reference{Reference: digest}).ValidateReferenceAsDigest() != nil):
		return invalid("the digest is not sha256: and 64 hex digits")
	}
	return r, nil
}

func (r Reference) String() string {
	text := Scheme + r.Registry + "/" + r.Repository
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	if r.Digest != "" {
		text += "@" + r.Digest
	}
	return text
}

func checkRegistry(host string) error {
	if (registry.Reference{Registry: host}).ValidateRegistry() != nil {
		return &remote.ReferenceError{Reference: host[strings.LastIndex(host, "@")+1:], Reason: "not a registry's host and optional port"}
	}
	return nil
}

func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }
func versionOf(tag string) string { return strings.ReplaceAll(tag, "_", "+") }

func isTag(version string) bool {
	return registry.Reference{Reference: tagOf(version)}.ValidateReferenceAsTag() == nil
}
