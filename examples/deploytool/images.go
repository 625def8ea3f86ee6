package main

import "github.com/spf13/cobra"

func (t *tool) imagesCommand() *cobra.Command {
	var (
		offline offlineFlags
		format  outputFormat
	)
	cmd := &cobra.Command{
		Use:   "images [NAME] SOURCE",
		Short: "List the container images that a source runs, and the lines that name them",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := offline.render(cmd.Context(), t, args)
			if err != nil {
				return err
			}
			images, err := result.Images(cmd.Context())
			if err != nil {
				return err
			}
			return t.print(format, images, func() error {
				for _, image := range images {
					t.sayf("%s  %s  %s:%d", image.Name, image.Object, image.File, image.Line)
				}
				return nil
			})
		},
	}
	offline.register(cmd.Flags())
	format.register(cmd.Flags())
	return cmd
}
