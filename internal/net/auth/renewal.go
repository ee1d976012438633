package auth

// MayReplace reports whether the holder of a token for an old role can go on with a token for this one.
// Clients and admins are the same kind of process.
func (r Role) MayReplace(old Role) bool {
	isUser := func(role Role) bool { return role == RoleClient || role == RoleAdmin }
	return r == old || isUser(r) && isUser(old)
}
