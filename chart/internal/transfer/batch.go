package transfer

// BatchError is the failure of one request among several. It adds nothing to the
// message, and lets a caller tell which of its requests failed.
type BatchError struct {
	Index int
	Err   error
}

func (e *BatchError) Error() string { return e.Err.Error() }
func (e *BatchError) Unwrap() error { return e.Err }
