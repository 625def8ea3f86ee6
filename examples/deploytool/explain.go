package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/render"
)

func (t *tool) explainCommand() *cobra.Command {
	var (
		offline       offlineFlags
		object, field string
		format        outputFormat
	)
	cmd := &cobra.Command{
		Use:     "explain [NAME] SOURCE --object Kind/name --field PATH",
		Short:   "Trace a rendered field to its template lines and values",
		Example: "  deploytool explain web ./chart -f prod.yaml --object Deployment/web --field 'spec.template.spec.containers[name=web].image'",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := offline.render(cmd.Context(), t, args)
			if err != nil {
				return err
			}
			o, err := findRendered(result, object)
			if err != nil {
				return err
			}
			explanation, err := result.Explain(cmd.Context(), o, field)
			if err != nil {
				return err
			}
			return t.print(format, explanation, func() error {
				t.sayf("%s", explanation)
				return nil
			})
		},
	}
	offline.register(cmd.Flags())
	format.register(cmd.Flags())
	cmd.Flags().StringVar(&object, "object", "", "the object, as Kind/name or Kind/namespace/name")
	cmd.Flags().StringVar(&field, "field", "", "the field, such as spec.ports[0].port")
	cmd.MarkFlagsRequiredTogether("object", "field")
	cmd.MarkFlagsOneRequired("object")
	return cmd
}

// findRendered returns the one object or hook that the user means.
func findRendered(result *render.Result, wanted string) (render.Object, error) {
	all := slices.Clone(result.Objects)
	for _, hook := range result.Hooks {
		all = append(all, hook.Object)
	}
	kind, name, _ := strings.Cut(wanted, "/")
	var found []render.Object
	var everything, ofKind, matching []string
	for _, o := range all {
		short, full := o.GetKind()+"/"+o.GetName(), o.GetKind()+"/"+o.GetNamespace()+"/"+o.GetName()
		everything = append(everything, short)
		if !strings.EqualFold(kind, o.GetKind()) && !strings.EqualFold(kind, o.GroupVersionKind().GroupKind().String()) {
			continue
		}
		ofKind = append(ofKind, short)
		if name == o.GetName() || name == o.GetNamespace()+"/"+o.GetName() {
			found, matching = append(found, o), append(matching, full)
		}
	}
	switch matching = slices.Compact(matching); {
	case len(matching) == 1: // a hook may be defined once per event
		return found[0], nil
	case len(found) > 1:
		return render.Object{}, fmt.Errorf("%s could be any of %s", wanted, strings.Join(matching, ", "))
	case len(ofKind) > 0:
		everything = ofKind
	}
	return render.Object{}, fmt.Errorf("%s is not rendered; these are: %s", wanted, strings.Join(everything, ", "))
}
