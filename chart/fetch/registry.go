package fetch

import (
	"context"
	"net/url"
	"path"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

func (b *batch) registryOptions(access remote.Access, plainHTTP bool) oci.Options {
	return oci.Options{
		Remote: b.opts.Remote, Access: access, PlainHTTP: plainHTTP,
		ConfigFiles: b.opts.RegistryConfigFiles, Credentials: b.opts.RegistryCredentials,
	}
}

// listedInRegistry follows an index entry whose URL starts with oci://.
func (b *batch) listedInRegistry(ctx context.Context, source repo.Repository, entry repo.Entry, address string, plainHTTP bool) (*location, error) {
	access, network := source.Access, b.opts.Remote
	if !sameServer(source.URL, address, plainHTTP) {
		// The repository's CA adds to the system's, or it would shut out a public registry.
		var err error
		if network, err = transfer.Trusting(network, access); err != nil {
			return nil, err
		}
		if access.CA, access.CAFile = nil, ""; !access.PassCredentials {
			access = remote.Access{}
		}
	}
	registry, err := b.byURL(address, access)
	if err != nil {
		return nil, err
	}
	opts := b.registryOptions(registry.Access, plainHTTP)
	opts.Remote = network
	version := entry.Version
	if ref, err := oci.ParseReference(address); err == nil && ref.Tag != "" {
		version = ""
	}
	l, err := inRegistry(ctx, address, version, opts)
	if err != nil {
		return nil, err
	}
	// Publishers put either the archive's digest or the manifest's in the index.
	if want := transfer.NormalDigest(entry.Digest); want != "" && want != l.digest && !strings.HasSuffix(l.source, "@"+want) {
		return nil, &remote.DigestError{URL: l.source, Want: want, Got: l.digest}
	}
	return l, nil
}

func sameServer(repository, registry string, plainHTTP bool) bool {
	scheme := "https://"
	if plainHTTP {
		scheme = "http://"
	}
	a, errA := url.Parse(repository)
	b, errB := url.Parse(scheme + strings.TrimPrefix(registry, oci.Scheme))
	return errA == nil && errB == nil && transfer.Origin(a) == transfer.Origin(b)
}

func inRegistry(ctx context.Context, ref, version string, opts oci.Options) (*location, error) {
	repository, err := oci.Open(ref, opts)
	if err != nil {
		return nil, err
	}
	artifact, err := repository.Resolve(ctx, version)
	if err != nil {
		return nil, err
	}
	l := &location{
		source:     artifact.Reference.String(),
		name:       path.Base(artifact.Reference.Repository),
		digest:     artifact.ArchiveDigest,
		download:   func(ctx context.Context) ([]byte, error) { return repository.Download(ctx, artifact) },
		provenance: func(ctx context.Context) ([]byte, error) { return repository.Provenance(ctx, artifact) },
	}
	if !strings.Contains(ref, "@") { // beside a digest, a tag decides nothing
		l.version = artifact.Reference.Tag
	}
	return l, nil
}
