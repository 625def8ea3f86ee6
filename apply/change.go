package apply

// Method is a way to bring an object to its desired state.
type Method string

// The methods. The zero value means ServerSide.
const (
	// ServerSide lets the server merge, and track who owns each field.
	ServerSide Method = "ssa"
	// ClientSide merges the previous, live and desired objects here.
	ClientSide Method = "csa"
	// LastApplied is ClientSide with the previous object kept in
	// LastAppliedAnnotation, as kubectl apply does.
	LastApplied Method = "last-applied"
)
