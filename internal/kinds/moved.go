package kinds

// Moved returns the new group of a kind of the old "extensions" group, where the
// same objects live on.
func Moved(group, kind string) (string, bool) {
	if group == "extensions" {
		switch kind {
		case "DaemonSet", "Deployment", "ReplicaSet":
			return "apps", true
		case "Ingress", "NetworkPolicy":
			return "networking.k8s.io", true
		}
	}
	return "", false
}
