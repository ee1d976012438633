// Package auth makes and checks a cluster's certificates and tokens.
//
// One Ed25519 key, the [Authority], signs both. A token carries the fingerprint of the authority's certificate, so its
// holder can recognise the cluster before showing it anything. Which tokens are revoked and which members were removed
// is replicated state, and is checked by the caller.
package auth

import "fmt"

// Role is what a token or a certificate lets its holder be.
type Role string

// The roles. Only nodes and proxies have certificates.
const (
	RoleNode   Role = "node"
	RoleProxy  Role = "proxy"
	RoleClient Role = "client"
	RoleAdmin  Role = "admin"
)

// ParseRole returns the role with that name.
func ParseRole(name string) (Role, error) {
	switch role := Role(name); role {
	case RoleNode, RoleProxy, RoleClient, RoleAdmin:
		return role, nil
	}
	return "", fmt.Errorf("%.40q is not a role: use node, proxy, client or admin", name)
}
