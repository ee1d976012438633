openapi: 3.1.0
info:
  title: Ramify over HTTP
  version: "1"
  description: Every node and proxy serves these routes. other-languages.md, beside this file, explains them and states their limits.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://127.0.0.1:8420
security:
  - token: []

paths:
  /v1/queues/{domain}/{name}/put:
    parameters: [{$ref: "#/components/parameters/Domain"}, {$ref: "#/components/parameters/Name"}]
    post:
      operationId: put
      summary: Store messages in order, or broadcast them.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PutRequest"}}}
      responses:
        "200":
          description: All are stored, or for a broadcast sent.
          content: {application/json: {schema: {$ref: "#/components/schemas/PutAnswer"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/WrongMethod"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Full"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/Unknown"}
  /v1/queues/{domain}/{name}/get:
    parameters: [{$ref: "#/components/parameters/Domain"}, {$ref: "#/components/parameters/Name"}]
    post:
      operationId: get
      summary: Wait for messages, and lease them.
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: "#/components/schemas/GetRequest"}}}
      responses:
        "200":
          description: The messages, or none if the wait has passed and the queue has had none to give.
          content: {application/json: {schema: {$ref: "#/components/schemas/GetAnswer"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/WrongMethod"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Full"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/queues/{domain}/{name}/settle:
    parameters: [{$ref: "#/components/parameters/Domain"}, {$ref: "#/components/parameters/Name"}]
    post:
      operationId: settle
      summary: Settle or extend leases, at the server that gave them, with any token that may get from the queue.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SettleRequest"}}}
      responses:
        "200":
          description: Every lease was held, and every verdict is committed.
          content: {application/json: {schema: {$ref: "#/components/schemas/SettleAnswer"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "405": {$ref: "#/components/responses/WrongMethod"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Full"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/Unknown"}
  /v1/queues/{domain}/{name}/events:
    parameters: [{$ref: "#/components/parameters/Domain"}, {$ref: "#/components/parameters/Name"}]
    get:
      operationId: events
      summary: Follow a broadcast, a stream or a state queue.
      parameters:
        - {name: topic, in: query, description: A topic pattern., schema: {type: string}}
        - {name: filter, in: query, description: A filter expression., schema: {type: string}}
        - {name: from, in: query, description: "For a stream or state: a cursor, oldest, now, an offset, a time, or a duration ago.", schema: {type: string}}
        - name: Last-Event-ID
          in: header
          description: For a stream or state, the cursor to resume after, in place of from. With any value, a broadcast begins with a gap.
          schema: {type: string}
      responses:
        "200":
          description: >
            Server-sent events. The schema is that of each event's data. A message's event has no name, a gap's is named "gap",
            and one named "live" comes before the first message. For a stream or state, each event's id is a cursor, and "live" comes again
            each minute and whenever it changes. A caller whose Accept header names text/event-stream gets no 429 or 503:
            its stream has one event with the reason, and ends.
          content: {text/event-stream: {schema: {$ref: "#/components/schemas/Event"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/WrongMethod"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/Full"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/ca:
    get:
      operationId: ca
      summary: Get the certificate of the cluster's CA.
      description: >
        It needs no token, and the main port serves it too, over TLS. Before you trust the certificate,
        check its SHA-256 against the claim f of your token, as websocket.md explains.
      security: []
      responses:
        "200":
          description: The certificate, as PEM.
          content: {application/x-pem-file: {schema: {type: string}}}
        "403":
          description: The request is from a page whose origin is not in --http-origins.
          x-codes: [forbidden]
          content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
        "405": {$ref: "#/components/responses/WrongMethod"}
        "503": {$ref: "#/components/responses/Unavailable"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: 'What "ramify invite client" prints, or a JWT that an issuer has signed.'}
  parameters:
    Domain: {name: domain, in: path, required: true, schema: {type: string}, example: priority}
    Name: {name: name, in: path, required: true, schema: {type: string}, example: jobs}

  # x-codes lists the values of error.code that come with a status.
  responses:
    Invalid:
      description: The request can never be right.
      x-codes: [invalid, bad_filter]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Unauthorized:
      description: The token is missing, foreign, expired or revoked.
      x-codes: [unauthorized]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Forbidden:
      description: The token's grants do not allow it.
      x-codes: [forbidden]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    NotFound:
      description: There is no such domain, or the queue has just been removed.
      x-codes: [not_found]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    WrongMethod:
      description: The route takes another method.
      x-codes: [wrong_method]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    TooSlow:
      description: The request's body stopped coming.
      x-codes: [too_slow]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Conflict:
      description: The request is at odds with what exists.
      x-codes: [conflict, wrong_mode, kicked, not_held, version]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    TooLarge:
      description: The request or a message is beyond its limit.
      x-codes: [too_large]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Full:
      description: There is no room now. Try again later.
      x-codes: [queue_full, limit]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Unavailable:
      description: The cluster was not reached, or the server is starting or stopping. Try again, here or elsewhere.
      x-codes: [unavailable]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Unknown:
      description: It may or may not have taken effect.
      x-codes: [outcome_unknown]
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}

  schemas:
    Duration: {type: string, description: "Numbers with the units ms, s, m or h.", examples: [30s, 500ms, 1m30s]}
    Props:
      type: object
      maxProperties: 255
      description: >
        A number with a point or an exponent is a float, and any other an integer of 64 bits.
        Bytes are {"base64": "..."}, and a float that JSON lacks is {"float": "NaN"}, "+Inf" or "-Inf".
      additionalProperties: {type: [boolean, number, string, object]}
    Message:
      type: object
      description: A put ignores offset, cursor, time, attempt, epoch, reason and lease.
      properties:
        body: &body {type: string, description: "The body, if it is UTF-8."}
        body_base64: &base64 {type: string, contentEncoding: base64, description: Any other body.}
        topic: {type: string}
        key: {type: string}
        id: &id {type: string, description: "Makes a put safe to repeat, within the domain's dedup time."}
        trail: &trail {type: string, description: "Opaque, in a received message that has an id. Put it back with the message, which a queue that has stored it then does not take for a duplicate."}
        urgent: {type: boolean}
        delete: {type: boolean, description: Removes the entry with this topic and key from a state queue.}
        not_before: {type: string, format: date-time, description: "Stores the message now, and delivers it at this time, up to a year ahead. For priority and fan-out queues."}
        delay: {type: string, description: "In place of not_before, how long after it is stored the message is due. The units are ms, s, m, h and d.", examples: [10m, 7d]}
        props: {$ref: "#/components/schemas/Props"}
    Delivery:
      type: object
      required: [offset, time, attempt, lease]
      properties:
        body: *body
        body_base64: *base64
        topic: {type: string}
        key: {type: string}
        id: *id
        trail: *trail
        urgent: {type: boolean}
        not_before: {type: string, format: date-time, description: "When the message was due, if it was scheduled."}
        props: {$ref: "#/components/schemas/Props"}
        offset: {type: integer, format: int64}
        time: {type: string, format: date-time}
        attempt: {type: integer, minimum: 1}
        epoch: {type: integer, format: int64, description: In an exclusive domain it rises with each change of the active consumer.}
        reason: {type: string, description: Why a dead letter is dead.}
        lease: {type: string}
    Event:
      type: object
      description: A message, or a gap alone, or live with at most a reason.
      properties:
        body: *body
        body_base64: *base64
        topic: {type: string}
        key: {type: string}
        id: *id
        props: {$ref: "#/components/schemas/Props"}
        time: {type: string, format: date-time}
        offset: {type: integer, format: int64, description: A broadcast has none.}
        cursor: {type: string, description: "The place after this message, which is also the event's id. A broadcast has none."}
        delete: {type: boolean, description: The entry of a state queue with this topic and key is gone.}
        trail: *trail
        live:
          type: boolean
          description: >
            For a broadcast it is always true: the stream has all that is put from here on, or a gap.
            For a stream or state it says whether the reader has caught up, and so whether a snapshot is whole.
        reason: {type: string, description: "With a live that is false, why the stream ends here."}
        gap:
          type: object
          required: [reason, live]
          properties:
            reason: {type: string}
            live: {type: boolean, description: False if no messages can come for now. Another gap follows when they can.}
    Receipts:
      type: array
      description: One for each message that is stored or sent, from the first on.
      items:
        type: object
        required: [time]
        properties:
          offset: {type: integer, format: int64, description: A broadcast has none.}
          time: {type: string, format: date-time}
          duplicate: {type: boolean, description: The id was remembered; the offset is that of its first message.}
          subscribers: {type: integer, description: "For a broadcast, the subscribers that matched."}
    Leases: {type: array, items: {type: string}}

    PutRequest:
      type: object
      required: [messages]
      properties:
        messages: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Message"}}
        wait_applied: {type: boolean, description: "For a stream or state: answer only when every coherent subscriber has applied the messages, or is not live."}
    PutAnswer:
      type: object
      required: [receipts]
      properties:
        receipts: {$ref: "#/components/schemas/Receipts"}
    GetRequest:
      type: object
      properties:
        app: {type: string, description: Needed for a fan-out queue.}
        app_filter: {type: string, description: Set when the app is registered.}
        topic: {type: string}
        filter: {type: string}
        priority: {type: integer, format: int32, default: 0}
        dead: {type: boolean, description: Take dead letters.}
        consumer: {type: string, maxLength: 128, description: "Names the worker, which then keeps its place when its token or its options change."}
        max: {type: integer, minimum: 1, maximum: 1000, default: 1}
        wait: {$ref: "#/components/schemas/Duration", description: Up to 5m., default: 20s}
        lease: {$ref: "#/components/schemas/Duration", description: From 100ms to 12h., default: 30s}
    GetAnswer:
      type: object
      required: [messages]
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/Delivery"}}
    SettleRequest:
      type: object
      properties:
        ack: {$ref: "#/components/schemas/Leases"}
        release: {$ref: "#/components/schemas/Leases"}
        reject: {$ref: "#/components/schemas/Leases"}
        extend: {$ref: "#/components/schemas/Leases"}
        delay: {$ref: "#/components/schemas/Duration", description: "For the releases, up to 24h, in place of the domain's retry delay."}
        reason: {type: string, description: "For the rejects and the releases. A dead letter keeps 1 KiB of it."}
        lease: {$ref: "#/components/schemas/Duration", description: "For the extensions, from now. Without it each lasts as long again."}
    SettleAnswer:
      type: object
      required: [not_held]
      properties:
        not_held: {$ref: "#/components/schemas/Leases", maxItems: 0}
    Failure:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code:
              type: string
              enum: [invalid, bad_filter, unauthorized, forbidden, not_found, wrong_method, too_slow, conflict, wrong_mode, kicked,
                not_held, too_large, queue_full, limit, unavailable, outcome_unknown]
            message: {type: string, description: For people. It may change.}
        receipts: {$ref: "#/components/schemas/Receipts"}
        unknown: {type: integer, description: So many messages after those with receipts may be stored. The rest are not.}
        not_held: {$ref: "#/components/schemas/Leases", description: The leases that a settle did nothing with.}
