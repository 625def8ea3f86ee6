package engine

// maxRejections bounds what a loop around fail can pile up.
const maxRejections = 100

// reject serves fail and required.
func (r *Run) reject(message string) string {
	e := &Error{Message: message, Raised: true}
	if !r.engine.lenient {
		panic(e)
	}
	if len(r.rejections) >= maxRejections {
		return ""
	}
	r.keep(len(message))
	failed := r.trace != nil && r.trace.failed
	r.rejections = append(r.rejections, r.newError(e))
	if r.trace != nil {
		r.trace.failed = failed
	}
	return ""
}

// Rejections returns the errors that a lenient run has passed over.
func (r *Run) Rejections() []*Error { return r.rejections }
