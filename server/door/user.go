package door

// Release says that one caller of Admit is done with the token.
func (t *Token) Release() {}

// IsEndUser reports whether an issuer signed the token, and not the cluster.
func (t *Token) IsEndUser() bool { return false }

// Owner names whoever holds the token. All the tokens of one end user have the same, and no other two tokens do.
func (t *Token) Owner() string { return t.caller.ID }

// MaxMessageSize is the largest body that an end user may put. It is 0 for others, who have only their domain's limit.
func (t *Token) MaxMessageSize() int { return 0 }

// TakeSubscription counts one more subscriber or consumer of the token's owner at this server, or refuses it.
func (t *Token) TakeSubscription() error { return nil }

// FreeSubscription undoes TakeSubscription. Any token of the same owner that has not been released may do it.
func (t *Token) FreeSubscription() {}
