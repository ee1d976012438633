package doorway

// handOn is the client's own function.
var handOn any

// ProvideHandOn is called by the client, as it is initialised.
func ProvideHandOn[Delivery any](do func(Delivery)) { handOn = do }

// HandOn says that a *client.Delivery is in a place from which it cannot be taken back, such as a pipe.
// The ack timeout then leaves it with its consumer, since to deliver it again would only repeat it.
// That consumer still counts as hung, and gives back what it has prefetched.
func HandOn[Delivery any](d Delivery) { handOn.(func(Delivery))(d) }
