package wire

import "time"

// FeatureRenewal, in a Hello, says that the dialler can get a new token, and wants MethodTokenEnded before its link is closed.
const FeatureRenewal = "renewal"

// These calls concern the token of one link, and so are never passed on.
const (
	// MethodTokenRenew takes a Renewal, and replaces the token that the link was admitted with.
	MethodTokenRenew = "token.renew"
	// MethodTokenEnded goes down a link whose token has expired or been revoked. It has no body, and needs no answer.
	MethodTokenEnded = "token.ended"
)

// RenewalGrace is how long a connection that can get a new token outlasts its old one.
const RenewalGrace = 2 * time.Second

// Renewal is the body of MethodTokenRenew.
type Renewal struct {
	Token string `json:"token"`
}
