package fetch

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
)

// Paths are the places where Helm, Docker and GnuPG keep their chart settings,
// caches and keys. A path is empty if the environment does not determine it.
type Paths struct {
	RepositoryFile string // HELM_REPOSITORY_CONFIG
	IndexDir       string // HELM_REPOSITORY_CACHE
	CacheDir       string // HELM_CONTENT_CACHE
	RegistryConfig string // HELM_REGISTRY_CONFIG
	DockerConfig   string // config.json in DOCKER_CONFIG
	StarterDir     string // starters in HELM_DATA_HOME
	Keyring        string // pubring.gpg in GNUPGHOME
}

// HelmPaths works out the paths as Helm does, from its own variables, the XDG
// ones and the home directory. Pass os.Getenv. It reads no file.
func HelmPaths(getenv func(name string) string) Paths {
	if getenv == nil {
		return Paths{}
	}
	home := getenv("HOME")
	config, cache, data := under(home, ".config"), under(home, ".cache"), under(home, ".local/share")
	switch runtime.GOOS {
	case "darwin":
		config, cache, data = under(home, "Library/Preferences"), under(home, "Library/Caches"), under(home, "Library")
	case "windows":
		home, config, cache, data = getenv("USERPROFILE"), getenv("APPDATA"), getenv("TEMP"), getenv("APPDATA")
	}
	helm := func(kind, fallback string) string {
		return cmp.Or(getenv("HELM_"+kind+"_HOME"), under(cmp.Or(getenv("XDG_"+kind+"_HOME"), fallback), "helm"))
	}
	config, cache, data = helm("CONFIG", config), helm("CACHE", cache), helm("DATA", data)
	return Paths{
		RepositoryFile: cmp.Or(getenv("HELM_REPOSITORY_CONFIG"), under(config, "repositories.yaml")),
		IndexDir:       cmp.Or(getenv("HELM_REPOSITORY_CACHE"), under(cache, "repository")),
		CacheDir:       cmp.Or(getenv("HELM_CONTENT_CACHE"), under(cache, "content")),
		RegistryConfig: cmp.Or(getenv("HELM_REGISTRY_CONFIG"), under(config, "registry/config.json")),
		DockerConfig:   under(cmp.Or(getenv("DOCKER_CONFIG"), under(home, ".docker")), "config.json"),
		StarterDir:     under(data, "starters"),
		Keyring:        under(cmp.Or(getenv("GNUPGHOME"), under(home, ".gnupg")), "pubring.gpg"),
	}
}

// under never falls back on the working directory.
func under(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, filepath.FromSlash(name))
}

// Options returns options that share repositories, logins and caches with Helm.
func (p Paths) Options() Options {
	return Options{
		RepositoryFile:      p.RepositoryFile,
		IndexDir:            p.IndexDir,
		CacheDir:            p.CacheDir,
		RegistryConfigFiles: slices.DeleteFunc([]string{p.RegistryConfig, p.DockerConfig}, func(file string) bool { return file == "" }),
	}
}
