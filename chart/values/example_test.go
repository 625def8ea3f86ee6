package values_test

import (
	"fmt"
	"log"

	"github.com/fairlead-sdk/fairlead/chart/values"
)

func ExampleMerge() {
	file, err := values.Parse("prod.yaml", []byte("replicas: 3\nimage:\n  tag: v1\n"))
	if err != nil {
		log.Fatal(err)
	}
	flags, err := values.Flags{Set: []string{"image.tag=v2"}}.Values()
	if err != nil {
		log.Fatal(err)
	}
	all := values.Merge(file, flags)

	fmt.Println(all.Map())
	fmt.Println(all.Origins([]string{"image", "tag"}))
	// Output:
	// map[image:map[tag:v2] replicas:3]
	// [--set image.tag prod.yaml:3]
}

func ExampleFrom() {
	type settings struct {
		Replicas int    `json:"replicas"`
		Host     string `json:"host,omitempty"` // left to the chart when empty
	}
	v, err := values.From(settings{Replicas: 2})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(v.Map())
	// Output: map[replicas:2]
}

func ExampleFlags_Values() {
	v, err := values.Flags{
		Set:       []string{"hosts={a.test,b.test},env[0].name=MODE"},
		SetString: []string{"build=007"},
		SetJSON:   []string{`limits={"cpu":1}`},
	}.Values()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(v.Map())
	// Output: map[build:007 env:[map[name:MODE]] hosts:[a.test b.test] limits:map[cpu:1]]
}
