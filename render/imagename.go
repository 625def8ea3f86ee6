package render

import (
	"regexp"
	"strings"
	"sync"
)

const (
	dockerHub     = "docker.io"
	hostPattern   = `(?:[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[a-fA-F0-9:]+\])(?::[0-9]+)?`
	wordPattern   = `[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*`
	digestPattern = `[a-z0-9]+(?:[+._-][a-z0-9]+)*:[a-fA-F0-9]{32,}`
)

var imagePatterns = sync.OnceValue(func() (p struct{ host, rest, digest *regexp.Regexp }) {
	p.host = regexp.MustCompile(`^` + hostPattern + `$`)
	p.rest = regexp.MustCompile(`^(` + wordPattern + `(?:/` + wordPattern + `)*)(?::(\w[\w.-]*))?(?:@(` + digestPattern + `))?$`)
	p.digest = regexp.MustCompile(`^` + digestPattern + `$`)
	return p
})

// imageName is a reference to a container image.
type imageName struct {
	// repository is in full, as in "docker.io/library/nginx".
	repository  string
	tag, digest string
}

// parseImage reads a reference as container runtimes do: its first part is a
// registry only if it looks like a host, and the default is Docker Hub.
func parseImage(text string) (imageName, bool) {
	host, rest, hasSlash := strings.Cut(text, "/")
	if !hasSlash || !looksLikeHost(host) {
		host, rest = dockerHub, text
	}
	parts := imagePatterns().rest.FindStringSubmatch(rest)
	if parts == nil || !imagePatterns().host.MatchString(host) {
		return imageName{}, false
	}
	if host = canonicalHost(host); host == dockerHub && !strings.Contains(parts[1], "/") {
		parts[1] = "library/" + parts[1]
	}
	return imageName{host + "/" + parts[1], parts[2], parts[3]}, true
}

func looksLikeHost(part string) bool {
	return strings.ContainsAny(part, ".:") || part == "localhost" || part != strings.ToLower(part)
}

// canonicalHost gives a registry one spelling.
func canonicalHost(host string) string {
	if strings.Contains(host, ".") { // without a dot, only capitals may mark it as a host
		host = strings.ToLower(host)
	}
	switch host {
	case "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com":
		return dockerHub
	}
	return host
}

// parseImagePrefix reads a registry, with or without a path in it.
func parseImagePrefix(text string) (string, bool) {
	host, path, hasPath := strings.Cut(strings.TrimSuffix(text, "/"), "/")
	if !looksLikeHost(host) || !imagePatterns().host.MatchString(host) {
		return "", false
	} else if !hasPath {
		return canonicalHost(host), true
	}
	parts := imagePatterns().rest.FindStringSubmatch(path)
	return canonicalHost(host) + "/" + path, parts != nil && parts[1] == path
}

func (n imageName) isBelow(prefix string) bool {
	return strings.HasPrefix(n.repository+"/", prefix+"/")
}

func (n imageName) String() string {
	text := n.repository
	if n.tag != "" {
		text += ":" + n.tag
	}
	if n.digest != "" {
		text += "@" + n.digest
	}
	return text
}
