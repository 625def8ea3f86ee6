package chart

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
)

//go:embed all:starter
var starterFiles embed.FS

// Starter returns a small chart to build on: a web server's Deployment and
// Service that run under the restricted Pod Security profile. Save it with
// WriteDir. The name becomes part of Kubernetes labels, and must suit them.
func Starter(name string) (*Chart, error) {
	if !regexp.MustCompile(`^[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$`).MatchString(name) {
		return nil, fmt.Errorf("chart name %q must be at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", name)
	}
	var files []File
	err := fs.WalkDir(starterFiles, "starter", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := starterFiles.ReadFile(path)
		files = append(files, File{
			Name: strings.TrimPrefix(path, "starter/"),
			Data: []byte(strings.ReplaceAll(string(data), "CHARTNAME", name)),
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return New(files, LoadOptions{})
}
