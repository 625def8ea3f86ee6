package migrate_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/fairlead-sdk/fairlead/action/migrate"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

const oldRepositories = "\ufeffapiVersion: v1\r\nrepositories:\r\n" +
	"- {name: local, url: 'http://127.0.0.1:8879/charts', cache: local-index.yaml}\r\n" +
	"- {name: team, url: 'https://charts.example.invalid', username: me, password: hunter2}\r\n" +
	"- {name: clash, url: 'https://old.example.invalid'}"

func (f *fixture) write(path, text string) {
	f.Helper()
	f.must(os.MkdirAll(filepath.Dir(path), 0o755))
	f.must(os.WriteFile(path, []byte(text), 0o755))
}

func (f *fixture) homes() migrate.Paths {
	dir := f.TempDir()
	p := migrate.Paths{From: dir + "/.helm", RepositoryFile: dir + "/new/repositories.yaml", StarterDir: dir + "/new/starters", PluginDir: dir + "/new/plugins"}
	f.write(p.From+"/repository/repositories.yaml", oldRepositories)
	f.write(p.From+"/repository/local/index.yaml", "")
	f.write(p.From+"/starters/web/Chart.yaml", "old")
	f.write(p.From+"/cache/plugins/diff/run", "#!/bin/sh")
	f.must(os.Mkdir(p.From+"/plugins", 0o755))
	f.must(os.Symlink(p.From+"/cache/plugins/diff", p.From+"/plugins/diff"))
	return p
}

func TestCopyConfigOverwritesNothing(t *testing.T) {
	f := &fixture{T: t}
	p := f.homes()
	f.write(p.RepositoryFile, "repositories: [{name: clash, url: 'https://new.example.invalid'}]")
	f.write(p.StarterDir+"/web/Chart.yaml", "new")
	f.write(p.PluginDir+"/.diff.partial/half", "left by an interrupted run")

	planned := f.steps(migrate.CopyConfig(t.Context(), p, migrate.ConfigOptions{DryRun: true}))
	f.mentions(planned, `copy repository "team"`, `leave repository "clash"`, `leave starter "web"`, `copy plugin "diff"`)
	f.equal(f.steps(migrate.CopyConfig(t.Context(), p, migrate.ConfigOptions{})), planned)

	config, err := repo.LoadConfig(p.RepositoryFile)
	if f.must(err); len(config.Repositories) != 2 || config.Repositories[0].URL != "https://new.example.invalid" || config.Repositories[1].Access.Password != "hunter2" {
		t.Errorf("repositories %v", config.Repositories)
	}
	starter, _ := os.ReadFile(p.StarterDir + "/web/Chart.yaml")
	plugin, _ := os.ReadDir(p.PluginDir + "/diff")
	if string(starter) != "new" || len(plugin) != 1 || plugin[0].Name() != "run" {
		t.Errorf("starter %q, plugin %v", starter, plugin)
	}
	if again, err := migrate.CopyConfig(t.Context(), p, migrate.ConfigOptions{}); err != nil || len(again) != 2 {
		t.Errorf("again: %v, %v", again, err)
	}

	p.From = t.TempDir()
	if _, err := migrate.CopyConfig(t.Context(), p, migrate.ConfigOptions{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestHomeGoesOnlyWhenNothingNeedsIt(t *testing.T) {
	f := setUp(t)
	p := f.homes()
	cleanup := func() string { return f.steps(f.m.Cleanup(t.Context(), migrate.CleanupOptions{Home: &p})) }
	f.store(revision{Number: 1})
	f.mentions(cleanup(), "still has records of shop")
	f.steps(f.m.ConvertAll(t.Context(), migrate.ConvertOptions{DeleteRecords: true}))
	f.mentions(cleanup(), `not copied: repository "team"`)
	f.steps(migrate.CopyConfig(t.Context(), p, migrate.ConfigOptions{}))

	copies := p.StarterDir
	p.StarterDir = p.From + "/starters"
	f.mentions(cleanup(), "the new settings use")
	p.StarterDir = copies

	f.write(p.From+"/key.pem", "not Helm's")
	f.mentions(cleanup(), "delete "+p.From, "holds other files")
	if left, _ := os.ReadDir(p.From); len(left) != 1 || left[0].Name() != "key.pem" {
		t.Errorf("left %v", left)
	}
	_, err := os.Stat(p.PluginDir + "/diff/run")
	f.must(err)
	f.mentions(cleanup(), "holds no Helm 2 settings")
}
