package report_test

import (
	"context"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

// driver uses the pages from outside, as their policy runs no script but their own.
const driver = `<!doctype html><iframe src="sample.html"></iframe><iframe src="hostile.html"></iframe><output></output><script>
onerror = (message) => { document.querySelector("output").textContent = message; };
onload = () => {
  const [page, hostile] = [frames[0].document, frames[1].document], seen = [];
  const note = (what) => seen.push(what + ": " + [...page.querySelectorAll(".object")].filter((o) => o.offsetHeight).map((o) => o.querySelector(".name").textContent.split(" ")[0]));
  const type = (text) => { const filter = page.getElementById("filter"); filter.value = text; filter.dispatchEvent(new Event("input")); };
  const press = (only) => page.querySelector("[data-show=" + only + "]").click();
  note("all");
  type("LISTEN 8080"); note("text");
  seen.push(page.getElementById("shown").textContent);
  type(""); press("update"); note("update");
  press("update"); press("conflict"); press("delete"); note("conflict or delete");
  seen.push("folded: " + page.querySelectorAll("details:not([open])").length);
  page.getElementById("fold").click();
  seen.push("folded: " + page.querySelectorAll("details:not([open])").length);
  seen.push("page: " + frames[0].getComputedStyle(page.body).backgroundColor);
  seen.push("elements from text: " + (hostile.querySelectorAll("script, img").length - 1));
  seen.push("text shown: " + hostile.querySelector(".name").textContent.includes("<img src=x>"));
  document.querySelector("output").textContent = seen.join("\n");
};
</script>`

func TestPageInChromium(t *testing.T) {
	if testing.Short() {
		t.Skip("needs Chromium")
	}
	chromium := testtools.Path(t, "chromium")
	dir := t.TempDir()
	for name, text := range map[string]string{
		"driver.html": driver, "sample.html": written(t, report.Plan(samplePlan()).WriteHTML), "hostile.html": written(t, report.Plan(hostilePlan()).WriteHTML),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for scheme, background := range map[string]string{"1": "rgb(255, 255, 255)", "0": "rgb(16, 20, 25)"} {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		// Chromium's sandbox cannot start as root or in most containers. The pages
		// are the test's own, and no host name resolves.
		cmd := exec.CommandContext(ctx, chromium, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
			"--disable-background-networking", "--disable-component-update", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
			"--user-data-dir="+filepath.Join(dir, "profile"+scheme), "--blink-settings=preferredColorScheme="+scheme,
			"--dump-dom", "file://"+filepath.ToSlash(filepath.Join(dir, "driver.html")))
		cmd.Env = append(os.Environ(), "XDG_CONFIG_HOME="+dir, "XDG_CACHE_HOME="+dir)
		dom, err := cmd.Output()
		found := regexp.MustCompile(`(?s)<output>(.*)</output>`).FindSubmatch(dom)
		if err != nil || found == nil {
			t.Fatalf("Chromium: %v\n%s", err, dom)
		}
		want := `all: CronJob,Deployment,ConfigMap,Service
text: ConfigMap
1 of 4 entries match.
update: Deployment,ConfigMap
conflict or delete: CronJob,Deployment
folded: 1
folded: 0
page: ` + background + `
elements from text: 0
text shown: true`
		if got := html.UnescapeString(string(found[1])); got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}
