// Package limit holds what the code that reads charts, values and manifests
// shares in order to refuse oversized input.
package limit

import "fmt"

// Error reports input beyond a limit.
type Error struct {
	// What is the quantity that was counted, such as "the size of a values file, in bytes,".
	What string
	Max  int64
	// Limit names the field of render.Limits that raises it, if there is one.
	Limit string
}

// Exceeded returns an Error that names no field.
func Exceeded[N int | int64](what string, most N) *Error {
	return &Error{What: what, Max: int64(most)}
}

func (e *Error) Error() string {
	text := fmt.Sprintf("%s exceeds the limit of %d", e.What, e.Max)
	if e.Limit != "" {
		text += " (Limits." + e.Limit + ")"
	}
	return text
}
