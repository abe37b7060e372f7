package protocol

import (
	"maps"
	"slices"
)

const (
	// InboxPrefix starts every subject on which a worker takes replies.
	InboxPrefix = "_INBOX."
	// RollCallSubject asks every worker for a heartbeat now.
	RollCallSubject = "pipeline.rollcall"
)

// CallSubject carries the calls of one lifecycle point.
func CallSubject(queue, point string) string { return "pipeline.call." + queue + "." + point }

// ConsumerName names the consumer that a point's workers pull from.
func ConsumerName(queue, point string) string { return queue + "_" + point }

// WorkerSubject carries a plugin's heartbeats.
func WorkerSubject(id string) string { return "pipeline.worker." + id }

// CancelSubject is where every worker of a plugin listens for cancellations.
func CancelSubject(id string) string { return "pipeline.cancel." + id }

// HostSubject starts the subjects of one call's result and runtime requests.
func HostSubject(host, queue, callID string) string {
	return "pipeline.host." + host + "." + queue + "." + callID
}

// Permissions returns the NATS subjects that the workers of one plugin need, and
// that let them reach no other plugin's calls.
func Permissions(id string) (publish, subscribe []string) {
	publish = []string{WorkerSubject(id), HostSubject("*", id, "*") + ".*"}
	for _, point := range PointsOf(slices.Sorted(maps.Keys(Methods))) {
		consumer := StreamName + "." + ConsumerName(id, point)
		publish = append(publish, "$JS.API.CONSUMER.INFO."+consumer, "$JS.API.CONSUMER.MSG.NEXT."+consumer,
			// The two forms of an acknowledgement differ in length. With a bare ">", each
			// would match the other form for any consumer, and an acknowledgement can pull.
			"$JS.ACK."+consumer+".*.*.*.*.*", "$JS.ACK.*.*."+consumer+".*.*.*.*.>")
	}
	return publish, []string{InboxPrefix + id + ".>", CancelSubject(id), RollCallSubject}
}
