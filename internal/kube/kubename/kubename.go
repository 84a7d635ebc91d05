// Package kubename names Kubernetes objects. It links no client, so every package may use it.
package kubename

// MaxLabel is the length of the longest DNS label.
const MaxLabel = 63

// Ref names a namespaced object.
type Ref struct {
	Namespace string
	Name      string
}

func (r Ref) String() string { return r.Namespace + "/" + r.Name }

// Named is what Of needs of a Kubernetes object.
type Named interface {
	GetNamespace() string
	GetName() string
}

// Of names an object.
func Of(object Named) Ref { return Ref{Namespace: object.GetNamespace(), Name: object.GetName()} }

// IsLabel reports whether s is a lower-case RFC 1123 label, as namespace and Service names are.
func IsLabel(s string) bool {
	if s == "" || len(s) > MaxLabel || s[0] == '-' || s[len(s)-1] == '-' {
		return false
	}
	for _, c := range []byte(s) {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' {
			return false
		}
	}
	return true
}
