package settings_test

import (
	"fmt"
	"log"

	"github.com/spf13/pflag"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/settings"
)

func Example() {
	// A real tool passes os.Getenv and os.Args[1:].
	getenv := func(name string) string { return map[string]string{"HELM_NAMESPACE": "shop"}[name] }
	args := []string{"--kube-apiserver=https://127.0.0.1:6443"}

	s := settings.FromEnv(getenv)
	flags := pflag.NewFlagSet("mytool", pflag.ContinueOnError)
	s.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		log.Fatal(err)
	}
	client, err := s.Client(action.Options{})
	if err != nil {
		log.Fatal(err)
	}
	namespace, err := s.ReleaseNamespace()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%T for %s\n", client, namespace)
	// Output: *action.Client for shop
}
