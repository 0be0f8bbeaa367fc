apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: codeindexes.codeindex.dev
spec:
  group: codeindex.dev
  names:
    kind: CodeIndex
    plural: codeindexes
    singular: codeindex
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].status
      name: Synced
      type: string
    - jsonPath: .status.repositories.searchable
      name: Repos
      type: integer
    - jsonPath: .status.sync
      name: Sync
      type: string
    - jsonPath: .status.lastIndexedTime
      name: Last Indexed
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Mirrors and indexes Git repositories, and serves them to coding agents over MCP.
        properties:
          spec:
            properties:
              access:
                description: Who may call, and which repositories each caller sees.
                properties:
                  deny:
                    description: Callers that see nothing, whatever their grants and however valid their token.
                    items:
                      description: A caller, or a set of them.
                      properties:
                        claims:
                          additionalProperties:
                            nullable: true
                            type: string
                          description: >-
                            Claims that must all have, or list, these values. Dots in a name reach into
                            nested claims.
                          nullable: true
                          type: object
                        issuer:
                          description: The name of an issuer. Alone, it means everyone signed in there.
                          maxLength: 63
                          nullable: true
                          type: string
                        serviceAccount:
                          description: A Kubernetes service account, as `namespace/name`.
                          maxLength: 317
                          nullable: true
                          type: string
                        subject:
                          description: The token's `sub`.
                          maxLength: 1024
                          nullable: true
                          type: string
                        token:
                          description: The name of a static token.
                          maxLength: 63
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: must set exactly one of issuer, serviceAccount and token
                        rule: "(has(self.issuer) ? 1 : 0) + (has(self.serviceAccount) ? 1 : 0) + (has(self.token) ? 1 : 0) == 1"
                      - message: subject and claims need an issuer
                        rule: has(self.issuer) || !(has(self.subject) || has(self.claims))
                    maxItems: 5000
                    type: array
                  grants:
                    description: A caller sees the union of its grants, and nothing otherwise.
                    items:
                      properties:
                        except:
                          description: Globs of repositories that this grant leaves out.
                          items:
                            maxLength: 1024
                            type: string
                          maxItems: 1000
                          type: array
                        repos:
                          description: >-
                            Globs of whole repository names; `*` stops at `/`. `{claims.NAME}` stands for
                            each value of that claim.
                          items:
                            maxLength: 1024
                            type: string
                          maxItems: 1000
                          type: array
                          x-kubernetes-validations:
                          - message: must name at least one glob; ** means every repository
                            rule: size(self) > 0
                        to:
                          description: A caller, or a set of them.
                          properties:
                            claims:
                              additionalProperties:
                                nullable: true
                                type: string
                              description: >-
                                Claims that must all have, or list, these values. Dots in a name reach into
                                nested claims.
                              nullable: true
                              type: object
                            issuer:
                              description: The name of an issuer. Alone, it means everyone signed in there.
                              maxLength: 63
                              nullable: true
                              type: string
                            serviceAccount:
                              description: A Kubernetes service account, as `namespace/name`.
                              maxLength: 317
                              nullable: true
                              type: string
                            subject:
                              description: The token's `sub`.
                              maxLength: 1024
                              nullable: true
                              type: string
                            token:
                              description: The name of a static token.
                              maxLength: 63
                              nullable: true
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: must set exactly one of issuer, serviceAccount and token
                            rule: "(has(self.issuer) ? 1 : 0) + (has(self.serviceAccount) ? 1 : 0) + (has(self.token) ? 1 : 0) == 1"
                          - message: subject and claims need an issuer
                            rule: has(self.issuer) || !(has(self.subject) || has(self.claims))
                        topics:
                          description: If there are any, only those of `repos` that have one of these topics.
                          items:
                            maxLength: 255
                            type: string
                          maxItems: 100
                          type: array
                      required:
                      - repos
                      - to
                      type: object
                    maxItems: 5000
                    type: array
                  issuers:
                    description: OAuth and OpenID Connect providers whose access tokens are accepted.
                    items:
                      properties:
                        audiences:
                          description: A token's `aud` must hold one of these.
                          items:
                            maxLength: 2048
                            type: string
                          maxItems: 16
                          type: array
                          x-kubernetes-validations:
                          - message: must name at least one audience
                            rule: size(self) > 0
                        caSecretRef:
                          description: A Secret whose key `ca.crt` holds the certificates of a private CA.
                          nullable: true
                          properties:
                            name:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of a Secret
                                rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                          required:
                          - name
                          type: object
                        jwksUrl:
                          description: Where its keys are. Absent means discovery.
                          maxLength: 2048
                          nullable: true
                          type: string
                        name:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: must be lower-case letters and digits, with . _ or - between them
                            rule: self.matches('^[a-z0-9]([-._a-z0-9]*[a-z0-9])?$')
                        public:
                          description: >-
                            Anyone can get a token here, so each grant needs a claim or a subject.
                            Well-known such issuers need no mark.
                          type: boolean
                        requiredScopes:
                          description: Scopes that a token must have.
                          items:
                            maxLength: 255
                            type: string
                          maxItems: 32
                          type: array
                        scopes:
                          description: Scopes that clients are told to ask for.
                          items:
                            maxLength: 255
                            type: string
                          maxItems: 32
                          type: array
                        url:
                          description: Exactly the `iss` of its tokens.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL without a user, password, query or fragment
                            rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                      required:
                      - audiences
                      - name
                      - url
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-validations:
                    - message: names must be unique
                      rule: self.all(a, self.exists_one(b, b.name == a.name))
                  serviceAccountAudience:
                    description: |-
                      The audience that a Kubernetes service account's token must have. Absent means either
                      `codeindex.dev/indexes/NAMESPACE/NAME`, which no other index accepts, or `codeindex`.
                    maxLength: 255
                    nullable: true
                    type: string
                  tokens:
                    description: Static bearer tokens.
                    items:
                      properties:
                        name:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: must be lower-case letters and digits, with . _ or - between them
                            rule: self.matches('^[a-z0-9]([-._a-z0-9]*[a-z0-9])?$')
                        secretRef:
                          description: Key `token`, and `previous` while it is being rotated.
                          properties:
                            name:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of a Secret
                                rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                          required:
                          - name
                          type: object
                      required:
                      - name
                      - secretRef
                      type: object
                    maxItems: 200
                    type: array
                    x-kubernetes-validations:
                    - message: names must be unique
                      rule: self.all(a, self.exists_one(b, b.name == a.name))
                type: object
              files:
                default:
                  maxSize: 2Mi
                description: Which files are indexed.
                properties:
                  exclude:
                    description: |-
                      Globs of files that no tool shows, history included. As in `.gitignore`, a glob without a `/` matches at any
                      depth, and one that matches a folder hides all that is in it.
                    items:
                      maxLength: 1024
                      type: string
                    maxItems: 1000
                    type: array
                  maxSize:
                    default: 2Mi
                    description: >-
                      Larger files can be found by name and read, but their text is not indexed. At
                      most 64Mi.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive size such as 512Ki, 2Mi or 50Gi
                      rule: >-
                        self.matches('^([1-9][0-9]{0,17}|0[.][0-9]{0,2}[1-9]|[1-9][0-9]{0,5}[.][0-9]{1,3})(Ki|Mi|Gi|Ti|k|M|G|T)?$')
                type: object
              image:
                description: "The image of this index's pods, instead of the operator's own: for trying an upgrade on one index."
                maxLength: 1024
                minLength: 1
                nullable: true
                type: string
              imagePullSecrets:
                description: Secrets to pull the image with, besides those that the operator was given.
                items:
                  description: A Secret in the same namespace.
                  properties:
                    name:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of a Secret
                        rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
              interval:
                default: 5m
                description: Time between passes that list repositories and check their refs.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration such as 30s, 5m or 1h30m
                  rule: self.matches('^([1-9][0-9]{0,5}(ms|s|m|h))([0-9]{1,6}(ms|s|m|h)){0,3}$')
              limits:
                default:
                  answerBytes: 8000
                  callsPerMinute: 600
                  concurrentCalls: 16
                  contextLines: 10
                  files: 50
                description: Bounds on each caller and each answer.
                properties:
                  answerBytes:
                    default: 8000
                    description: Size of one answer.
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 1000 to 1000000
                      rule: self >= 1000 && self <= 1000000
                  callsPerMinute:
                    default: 600
                    description: Tool calls that one caller may make in a minute.
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 1 to 100000000
                      rule: self >= 1 && self <= 100000000
                  concurrentCalls:
                    default: 16
                    description: Tool calls that one caller may have in flight.
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 1 to 10000
                      rule: self >= 1 && self <= 10000
                  contextLines:
                    default: 10
                    description: Lines of context that a caller may ask for around a match.
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 0 to 100
                      rule: self >= 0 && self <= 100
                  files:
                    default: 50
                    description: Files in one page of search results.
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 1 to 1000
                      rule: self >= 1 && self <= 1000
                type: object
              maxStale:
                default: 72h
                description: >-
                  A repository that its host has not confirmed for this long is hidden until it
                  does.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration such as 30s, 5m or 1h30m
                  rule: self.matches('^([1-9][0-9]{0,5}(ms|s|m|h))([0-9]{1,6}(ms|s|m|h)){0,3}$')
              networkPolicy:
                description: >-
                  Who may connect to the index's pods. Connections that they open themselves are
                  not restricted.
                nullable: true
                properties:
                  from:
                    description: >-
                      Agents, the ingress controller and Git hosts, as peers of a NetworkPolicy.
                      Defaults to this namespace's pods.
                    items:
                      properties:
                        ipBlock:
                          properties:
                            cidr:
                              type: string
                            except:
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        podSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                      type: object
                    type: array
                  metricsFrom:
                    description: Who may read the metrics, likewise. Defaults to every pod of the cluster.
                    items:
                      properties:
                        ipBlock:
                          properties:
                            cidr:
                              type: string
                            except:
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        podSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                      type: object
                    type: array
                type: object
              partitions:
                default: 1
                description: |-
                  Into how many parts the repositories are divided, each with its own volume, search pod and syncs. It can be
                  raised or lowered while the index serves.
                type: integer
                x-kubernetes-validations:
                - message: must be from 1 to 32
                  rule: self >= 1 && self <= 32
              pods:
                description: "Settings of search pods and sync pods alike: they share a volume, and so a node."
                nullable: true
                properties:
                  affinity:
                    description: As in a pod. The term that keeps a volume's pods on one node is added to it.
                    properties:
                      nodeAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                preference:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: -2147483648.0
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            properties:
                              nodeSelectorTerms:
                                items:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: -2147483648.0
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: -2147483648.0
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  annotations:
                    additionalProperties:
                      type: string
                    description: More annotations. The operator's own win.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: More labels. The operator's own win.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: As in a pod.
                    type: object
                  priorityClassName:
                    description: As in a pod.
                    nullable: true
                    type: string
                  securityContext:
                    description: Ids to run with, where a policy or the storage demands certain ones.
                    nullable: true
                    properties:
                      fsGroup:
                        description: The group that owns the volume. Defaults to 65532, or to what OpenShift assigns.
                        nullable: true
                        type: integer
                        x-kubernetes-validations:
                        - message: must be from 0 to 2147483647
                          rule: self >= 0 && self <= 2147483647
                      runAsGroup:
                        description: Defaults to the image's 65532.
                        nullable: true
                        type: integer
                        x-kubernetes-validations:
                        - message: must be from 0 to 2147483647
                          rule: self >= 0 && self <= 2147483647
                      runAsUser:
                        description: Any but root's. Defaults to the image's 65532, or to what OpenShift assigns.
                        nullable: true
                        type: integer
                        x-kubernetes-validations:
                        - message: must be from 1 to 2147483647
                          rule: self >= 1 && self <= 2147483647
                    type: object
                  tolerations:
                    description: As in a pod.
                    items:
                      properties:
                        effect:
                          type: string
                        key:
                          type: string
                        operator:
                          type: string
                        tolerationSeconds:
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    type: array
                type: object
              replicas:
                default: 1
                description: >-
                  How many copies of each partition there are. Each mirrors and indexes by
                  itself, on its own volume.
                type: integer
                x-kubernetes-validations:
                - message: must be from 1 to 5
                  rule: self >= 1 && self <= 5
              resources:
                description: CPU and memory of each container. What is left out keeps its default.
                nullable: true
                properties:
                  server:
                    description: The MCP server. Requests 25m and 128Mi, with no limit.
                    nullable: true
                    properties:
                      limits:
                        description: The most that the container may use.
                        nullable: true
                        properties:
                          cpu:
                            description: Cores, such as `2` or `500m`.
                            maximum: 999.0
                            minimum: 1.0
                            nullable: true
                            pattern: >-
                              ^([1-9][0-9]{0,5}m|[1-9][0-9]{0,2}([.][0-9]{1,3})?|0[.]([0-9]{0,2}[1-9]|[1-9]0))$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Bytes, such as `2Gi`.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a positive size such as 512Ki, 2Mi or 50Gi
                              rule: >-
                                self.matches('^([1-9][0-9]{0,17}|0[.][0-9]{0,2}[1-9]|[1-9][0-9]{0,5}[.][0-9]{1,3})(Ki|Mi|Gi|Ti|k|M|G|T)?$')
                        type: object
                      requests:
                        description: What the scheduler sets aside.
                        nullable: true
                        properties:
                          cpu:
                            description: Cores, such as `2` or `500m`.
                            maximum: 999.0
                            minimum: 1.0
                            nullable: true
                            pattern: >-
                              ^([1-9][0-9]{0,5}m|[1-9][0-9]{0,2}([.][0-9]{1,3})?|0[.]([0-9]{0,2}[1-9]|[1-9]0))$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Bytes, such as `2Gi`.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a positive size such as 512Ki, 2Mi or 50Gi
                              rule: >-
                                self.matches('^([1-9][0-9]{0,17}|0[.][0-9]{0,2}[1-9]|[1-9][0-9]{0,5}[.][0-9]{1,3})(Ki|Mi|Gi|Ti|k|M|G|T)?$')
                        type: object
                    type: object
                  sync:
                    description: >-
                      Sync Jobs. Request 100m and 512Mi, with a limit of 4Gi. A Job runs as many
                      workers as its limits allow.
                    nullable: true
                    properties:
                      limits:
                        description: The most that the container may use.
                        nullable: true
                        properties:
                          cpu:
                            description: Cores, such as `2` or `500m`.
                            maximum: 999.0
                            minimum: 1.0
                            nullable: true
                            pattern: >-
                              ^([1-9][0-9]{0,5}m|[1-9][0-9]{0,2}([.][0-9]{1,3})?|0[.]([0-9]{0,2}[1-9]|[1-9]0))$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Bytes, such as `2Gi`.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a positive size such as 512Ki, 2Mi or 50Gi
                              rule: >-
                                self.matches('^([1-9][0-9]{0,17}|0[.][0-9]{0,2}[1-9]|[1-9][0-9]{0,5}[.][0-9]{1,3})(Ki|Mi|Gi|Ti|k|M|G|T)?$')
                        type: object
                      requests:
                        description: What the scheduler sets aside.
                        nullable: true
                        properties:
                          cpu:
                            description: Cores, such as `2` or `500m`.
                            maximum: 999.0
                            minimum: 1.0
                            nullable: true
                            pattern: >-
                              ^([1-9][0-9]{0,5}m|[1-9][0-9]{0,2}([.][0-9]{1,3})?|0[.]([0-9]{0,2}[1-9]|[1-9]0))$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Bytes, such as `2Gi`.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a positive size such as 512Ki, 2Mi or 50Gi
                              rule: >-
                                self.matches('^([1-9][0-9]{0,17}|0[.][0-9]{0,2}[1-9]|[1-9][0-9]{0,5}[.][0-9]{1,3})(Ki|Mi|Gi|Ti|k|M|G|T)?$')
                        type: object
                    type: object
                  zoekt:
                    description: |-
                      Zoekt. Requests 50m and 128Mi, with no limit. It maps the indexes into memory, and a memory limit counts those
                      pages too, so one below their size makes searches read from disk.
                    nullable: true
                    properties:
                      limits:
                        description: The most that the container may use.
                        nullable: true
                        properties:
                          cpu:
                            description: Cores, such as `2` or `500m`.
                            maximum: 999.0
                            minimum: 1.0
                            nullable: true
                            pattern: >-
                              ^([1-9][0-9]{0,5}m|[1-9][0-9]{0,2}([.][0-9]{1,3})?|0[.]([0-9]{0,2}[1-9]|[1-9]0))$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Bytes, such as `2Gi`.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a positive size such as 512Ki, 2Mi or 50Gi
                              rule: >-
                                self.matches('^([1-9][0-9]{0,17}|0[.][0-9]{0,2}[1-9]|[1-9][0-9]{0,5}[.][0-9]{1,3})(Ki|Mi|Gi|Ti|k|M|G|T)?$')
                        type: object
                      requests:
                        description: What the scheduler sets aside.
                        nullable: true
                        properties:
                          cpu:
                            description: Cores, such as `2` or `500m`.
                            maximum: 999.0
                            minimum: 1.0
                            nullable: true
                            pattern: >-
                              ^([1-9][0-9]{0,5}m|[1-9][0-9]{0,2}([.][0-9]{1,3})?|0[.]([0-9]{0,2}[1-9]|[1-9]0))$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Bytes, such as `2Gi`.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a positive size such as 512Ki, 2Mi or 50Gi
                              rule: >-
                                self.matches('^([1-9][0-9]{0,17}|0[.][0-9]{0,2}[1-9]|[1-9][0-9]{0,5}[.][0-9]{1,3})(Ki|Mi|Gi|Ti|k|M|G|T)?$')
                        type: object
                    type: object
                type: object
              semantic:
                default:
                  enabled: true
                description: >-
                  Search by meaning. It needs no model and no network, and gets better with a
                  model.
                properties:
                  embeddings:
                    description: An embedding model, whose likeness of meaning is added to that of words.
                    nullable: true
                    properties:
                      caSecretRef:
                        description: A Secret whose key `ca.crt` holds the certificates of a private CA.
                        nullable: true
                        properties:
                          name:
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret
                              rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                        required:
                        - name
                        type: object
                      endpoint:
                        description: >-
                          An OpenAI-compatible embeddings API. All indexed code and every query is sent
                          to it.
                        nullable: true
                        properties:
                          batchSize:
                            default: 32
                            description: Chunks in one request.
                            type: integer
                            x-kubernetes-validations:
                            - message: must be from 1 to 2048
                              rule: self >= 1 && self <= 2048
                          dimensions:
                            description: Asked of a model that can shorten its vectors, and demanded of every answer.
                            nullable: true
                            type: integer
                            x-kubernetes-validations:
                            - message: must be from 1 to 16384
                              rule: self >= 1 && self <= 16384
                          documentPrefix:
                            description: "Put before each chunk, such as `passage: `."
                            maxLength: 256
                            type: string
                          maxInputBytes:
                            default: 2000
                            description: Longer inputs are cut.
                            type: integer
                            x-kubernetes-validations:
                            - message: must be from 64 to 32768
                              rule: self >= 64 && self <= 32768
                          model:
                            maxLength: 200
                            minLength: 1
                            type: string
                          queryPrefix:
                            description: "Put before each query, for a model that expects one, such as `query: `."
                            maxLength: 256
                            type: string
                          timeout:
                            default: 1m
                            description: For one request of a sync. A query waits 3 s at most.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a positive duration such as 30s, 5m or 1h30m
                              rule: self.matches('^([1-9][0-9]{0,5}(ms|s|m|h))([0-9]{1,6}(ms|s|m|h)){0,3}$')
                          url:
                            description: What precedes `/embeddings`, such as `https://api.openai.com/v1`.
                            maxLength: 2048
                            type: string
                            x-kubernetes-validations:
                            - message: must be an http:// or https:// URL without a user, password, query or fragment
                              rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                        required:
                        - model
                        - url
                        type: object
                      folder:
                        description: >-
                          A folder that holds a Model2Vec model. A relative path starts at the root of
                          the volume.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      hub:
                        description: >-
                          A Model2Vec model that is downloaded once and run in process. No code is sent
                          anywhere.
                        nullable: true
                        properties:
                          model:
                            description: Such as `minishlab/potion-code-16M`.
                            maxLength: 200
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9._]*/[A-Za-z0-9][-A-Za-z0-9._]*$
                            type: string
                          url:
                            default: https://huggingface.co
                            description: Hugging Face, or a mirror of it.
                            maxLength: 2048
                            type: string
                            x-kubernetes-validations:
                            - message: must be an http:// or https:// URL without a user, password, query or fragment
                              rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                        required:
                        - model
                        type: object
                      revision:
                        description: >-
                          A hub's branch, tag or commit; otherwise any label. A new value reads the model
                          again and rebuilds all vectors.
                        maxLength: 128
                        nullable: true
                        pattern: ^[A-Za-z0-9][-A-Za-z0-9._/]*$
                        type: string
                      secretRef:
                        description: A Secret whose key `token` is sent to the endpoint or the hub as a bearer token.
                        nullable: true
                        properties:
                          name:
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret
                              rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                        required:
                        - name
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: must set exactly one of hub, folder and endpoint
                      rule: "[has(self.hub), has(self.folder), has(self.endpoint)].exists_one(set, set)"
                  enabled:
                    default: true
                    description: Build and serve what `search_semantic` needs.
                    type: boolean
                type: object
              server:
                default: {}
                description: How agents reach the MCP server.
                properties:
                  expose:
                    description: >-
                      Route `url`, the webhooks and the sign-in metadata to the server, and nothing
                      else.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations of either, such as cert-manager's or external-dns's.
                        type: object
                      httpRoute:
                        description: Make an HTTPRoute, named as the CodeIndex is. Needs the Gateway API.
                        nullable: true
                        properties:
                          parentRefs:
                            description: The Gateways to attach to.
                            items:
                              properties:
                                name:
                                  description: The Gateway's name.
                                  type: string
                                namespace:
                                  description: Defaults to the CodeIndex's.
                                  nullable: true
                                  type: string
                                sectionName:
                                  description: One of its listeners, instead of all.
                                  nullable: true
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 32
                            minItems: 1
                            type: array
                          timeout:
                            description: >-
                              How long a request may take, for a Gateway whose own timeout is under the 20 s
                              of `refresh_repo`.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a positive duration such as 30s, 5m or 1h30m
                              rule: self.matches('^([1-9][0-9]{0,5}(ms|s|m|h))([0-9]{1,6}(ms|s|m|h)){0,3}$')
                        required:
                        - parentRefs
                        type: object
                      ingress:
                        description: Make an Ingress, named as the CodeIndex is.
                        nullable: true
                        properties:
                          className:
                            description: Defaults to the cluster's default IngressClass.
                            nullable: true
                            type: string
                          tlsSecretRef:
                            description: >-
                              The certificate. Leave it out if TLS ends before the ingress controller, or is
                              set by annotations.
                            nullable: true
                            properties:
                              name:
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: must be the name of a Secret
                                  rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                            required:
                            - name
                            type: object
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: must set ingress or httpRoute, or both
                      rule: has(self.ingress) || has(self.httpRoute)
                  url:
                    description: |-
                      The MCP endpoint exactly as agents outside the cluster write it, such as `https://code.example.com/mcp`.
                      Webhooks are served beside it: for `/code/mcp`, at `/code/hooks/<source>`.
                    maxLength: 2048
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http:// or https:// URL without a user, password, query or fragment
                      rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                type: object
                x-kubernetes-validations:
                - message: expose needs url
                  rule: "!has(self.expose) || has(self.url)"
              sources:
                description: The Git hosts to mirror.
                items:
                  description: >-
                    One account on one Git host. Its repositories are named `<name>/<path on the
                    host>`.
                  properties:
                    archived:
                      description: Set to false to leave out archived repositories.
                      nullable: true
                      type: boolean
                    bitbucketCloud:
                      nullable: true
                      properties:
                        url:
                          description: The address of the host's web pages. Absent means the vendor's own cloud.
                          maxLength: 2048
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL without a user, password, query or fragment
                            rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                      type: object
                    bitbucketDataCenter:
                      nullable: true
                      properties:
                        url:
                          description: The address of the host's web pages, with its port and subpath if it has them.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL without a user, password, query or fragment
                            rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                      required:
                      - url
                      type: object
                    branches:
                      description: Globs of branches to index besides the default one.
                      items:
                        maxLength: 255
                        type: string
                      maxItems: 100
                      type: array
                    caSecretRef:
                      description: A Secret whose key `ca.crt` holds the certificates of a private CA.
                      nullable: true
                      properties:
                        name:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of a Secret
                            rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                      required:
                      - name
                      type: object
                    depth:
                      description: Mirror only this many commits of each ref's history. Absent means all of it.
                      nullable: true
                      type: integer
                      x-kubernetes-validations:
                      - message: must be from 1 to 1000000000
                        rule: self >= 1 && self <= 1000000000
                    exclude:
                      description: >-
                        Regexes searched in the path on the host. A match leaves the repository out,
                        whatever `include` says.
                      items:
                        maxLength: 4096
                        type: string
                      maxItems: 1000
                      type: array
                    forks:
                      description: Set to false to leave out forks.
                      nullable: true
                      type: boolean
                    gerrit:
                      nullable: true
                      properties:
                        url:
                          description: The address of the host's web pages, with its port and subpath if it has them.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL without a user, password, query or fragment
                            rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                      required:
                      - url
                      type: object
                    git:
                      description: Any Git server, without an API.
                      nullable: true
                      properties:
                        repos:
                          description: Paths under `url`. A repository is named by its path without `.git`.
                          items:
                            maxLength: 1024
                            type: string
                          maxItems: 20000
                          type: array
                          x-kubernetes-validations:
                          - message: must name at least one repository
                            rule: size(self) > 0
                        url:
                          description: "What each of `repos` is appended to: `https://`, `http://`, `ssh://` or, outside a cluster, `file://`."
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be an https://, http://, ssh:// or file:// URL without a password, query
                              or fragment
                            rule: >-
                              self.matches('^((https?://|ssh://([^/@:?# ]+@)?)[^/@?# ]+(/[^?#
                              ]*)?|file:///.*)$')
                          - message: file:// works only outside a cluster
                            rule: "!self.startsWith('file:')"
                      required:
                      - repos
                      - url
                      type: object
                    gitea:
                      description: Gitea or Forgejo.
                      nullable: true
                      properties:
                        url:
                          description: The address of the host's web pages, with its port and subpath if it has them.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL without a user, password, query or fragment
                            rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                      required:
                      - url
                      type: object
                    github:
                      description: GitHub, or GitHub Enterprise Server.
                      nullable: true
                      properties:
                        url:
                          description: The address of the host's web pages. Absent means the vendor's own cloud.
                          maxLength: 2048
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL without a user, password, query or fragment
                            rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                      type: object
                    gitlab:
                      description: GitLab, hosted or self-managed.
                      nullable: true
                      properties:
                        url:
                          description: The address of the host's web pages. Absent means the vendor's own cloud.
                          maxLength: 2048
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL without a user, password, query or fragment
                            rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                      type: object
                    include:
                      description: >-
                        Regexes searched in the path on the host. If there are any, a repository must
                        match one.
                      items:
                        maxLength: 4096
                        type: string
                      maxItems: 1000
                      type: array
                    linkTemplate:
                      description: >-
                        Replaces the host's link to a line. It may use `{repo}`, `{commit}`, `{path}`
                        and `{line}`.
                      maxLength: 2048
                      nullable: true
                      type: string
                    maxRepoSize:
                      description: >-
                        Leave out larger repositories, by the host's word or else by the size that the
                        mirror reaches.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive size such as 512Ki, 2Mi or 50Gi
                        rule: >-
                          self.matches('^([1-9][0-9]{0,17}|0[.][0-9]{0,2}[1-9]|[1-9][0-9]{0,5}[.][0-9]{1,3})(Ki|Mi|Gi|Ti|k|M|G|T)?$')
                    name:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be lower-case letters and digits, with . _ or - between them
                        rule: self.matches('^[a-z0-9]([-._a-z0-9]*[a-z0-9])?$')
                    owners:
                      description: >-
                        Organisations, groups, workspaces, projects or prefixes. Absent means the
                        account's own affiliations.
                      items:
                        maxLength: 255
                        type: string
                      maxItems: 1000
                      type: array
                    permissions:
                      description: Besides a grant, require the host to confirm that the caller can read the code.
                      nullable: true
                      properties:
                        cacheTTL:
                          description: >-
                            How long an answer is used. Absent means 60s, or longer where the host's rate
                            limit demands it.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a positive duration such as 30s, 5m or 1h30m
                            rule: self.matches('^([1-9][0-9]{0,5}(ms|s|m|h))([0-9]{1,6}(ms|s|m|h)){0,3}$')
                        exempt:
                          description: Callers with no account on the host, for whom grants alone decide.
                          items:
                            description: A caller, or a set of them.
                            properties:
                              claims:
                                additionalProperties:
                                  nullable: true
                                  type: string
                                description: >-
                                  Claims that must all have, or list, these values. Dots in a name reach into
                                  nested claims.
                                nullable: true
                                type: object
                              issuer:
                                description: The name of an issuer. Alone, it means everyone signed in there.
                                maxLength: 63
                                nullable: true
                                type: string
                              serviceAccount:
                                description: A Kubernetes service account, as `namespace/name`.
                                maxLength: 317
                                nullable: true
                                type: string
                              subject:
                                description: The token's `sub`.
                                maxLength: 1024
                                nullable: true
                                type: string
                              token:
                                description: The name of a static token.
                                maxLength: 63
                                nullable: true
                                type: string
                            type: object
                            x-kubernetes-validations:
                            - message: must set exactly one of issuer, serviceAccount and token
                              rule: "(has(self.issuer) ? 1 : 0) + (has(self.serviceAccount) ? 1 : 0) + (has(self.token) ? 1 : 0) == 1"
                            - message: subject and claims need an issuer
                              rule: has(self.issuer) || !(has(self.subject) || has(self.claims))
                          maxItems: 100
                          type: array
                        identity:
                          description: How a caller's account on the host is found.
                          properties:
                            claim:
                              description: The claim that identifies the account. Absent means `sub`.
                              maxLength: 255
                              nullable: true
                              type: string
                            issuer:
                              description: The issuer whose callers have accounts on the host.
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: must be lower-case letters and digits, with . _ or - between them
                                rule: self.matches('^[a-z0-9]([-._a-z0-9]*[a-z0-9])?$')
                            matches:
                              description: >-
                                What the claim is compared with. Absent means `externalId`, the host's own
                                record of the sign-in.
                              enum:
                              - externalId
                              - id
                              - username
                              - email
                              - null
                              nullable: true
                              type: string
                            provider:
                              description: The host's name or id for the sign-in provider, for `externalId`.
                              maxLength: 255
                              nullable: true
                              type: string
                          required:
                          - issuer
                          type: object
                        secretRef:
                          description: >-
                            A credential that may ask about other users. Keep it apart from the one that
                            mirrors.
                          properties:
                            name:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of a Secret
                                rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                          required:
                          - name
                          type: object
                      required:
                      - identity
                      - secretRef
                      type: object
                    proxy:
                      description: An HTTP proxy for this host.
                      maxLength: 2048
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be an http:// or https:// URL without a user, password, query or fragment
                        rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                    requestsPerHour:
                      description: >-
                        Requests that syncs may send to this host in an hour. Absent means a default
                        that suits the host.
                      nullable: true
                      type: integer
                      x-kubernetes-validations:
                      - message: must be from 1 to 1000000000
                        rule: self >= 1 && self <= 1000000000
                    secretRef:
                      description: "The service account's credential: key `token` (and `username`), or a GitHub App's keys. Absent means anonymous."
                      nullable: true
                      properties:
                        name:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of a Secret
                            rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                      required:
                      - name
                      type: object
                    ssh:
                      description: Fetch over SSH. Listing still uses the host's API.
                      nullable: true
                      properties:
                        secretRef:
                          description: Keys `identity` (a private key) and `known_hosts`.
                          properties:
                            name:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of a Secret
                                rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                          required:
                          - name
                          type: object
                        url:
                          description: >-
                            What repository paths are appended to, such as
                            `ssh://git@git.example.com:2222`. Absent means the host's usual.
                          maxLength: 2048
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be an ssh:// URL without a password
                            rule: self.matches('^ssh://([^/@:?# ]+@)?[^/@?# ]+(/[^?# ]*)?$')
                      required:
                      - secretRef
                      type: object
                    tags:
                      description: Globs of tags to index.
                      items:
                        maxLength: 255
                        type: string
                      maxItems: 100
                      type: array
                    topics:
                      description: If there are any, a repository must have one of these topics.
                      items:
                        maxLength: 255
                        type: string
                      maxItems: 100
                      type: array
                    visibility:
                      description: If there are any, a repository must have one of these visibilities.
                      items:
                        enum:
                        - public
                        - internal
                        - private
                        type: string
                      maxItems: 3
                      type: array
                    webhook:
                      description: Accept the host's webhooks at `/hooks/<name>`.
                      nullable: true
                      properties:
                        secretRef:
                          description: "Key `token`: the secret that the host signs with."
                          properties:
                            name:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of a Secret
                                rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                          required:
                          - name
                          type: object
                      required:
                      - secretRef
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: >-
                      must set exactly one of github, gitlab, gitea, gerrit, bitbucketCloud,
                      bitbucketDataCenter and git
                    rule: "[has(self.github), has(self.gitlab), has(self.gitea), has(self.gerrit), has(self.bitbucketCloud), has(self.bitbucketDataCenter), has(self.git)].exists_one(set, set)"
                  - message: a git source has no API to ask for permissions
                    rule: "!(has(self.git) && has(self.permissions))"
                maxItems: 64
                type: array
                x-kubernetes-validations:
                - message: must name at least one source
                  rule: size(self) > 0
                - message: names must be unique
                  rule: self.all(a, self.exists_one(b, b.name == a.name))
              storage:
                default:
                  retain: true
                  size: 20Gi
                description: >-
                  The volume that holds mirrors and indexes. Every replica of every partition has
                  one.
                properties:
                  className:
                    description: >-
                      The claim's StorageClass, instead of the cluster's default. It cannot be
                      changed later.
                    maxLength: 253
                    nullable: true
                    type: string
                  retain:
                    default: true
                    description: >-
                      Keep a claim when the CodeIndex is deleted or scaled down, for a later cell of
                      the same name to adopt.
                    type: boolean
                  size:
                    default: 20Gi
                    description: Size of the claim. It can grow if its StorageClass allows that.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive size such as 512Ki, 2Mi or 50Gi
                      rule: >-
                        self.matches('^([1-9][0-9]{0,17}|0[.][0-9]{0,2}[1-9]|[1-9][0-9]{0,5}[.][0-9]{1,3})(Ki|Mi|Gi|Ti|k|M|G|T)?$')
                type: object
                x-kubernetes-validations:
                - message: "className cannot change: delete the CodeIndex and its claim, and apply it anew"
                  rule: >-
                    has(self.className) == has(oldSelf.className) && (!has(self.className) ||
                    self.className == oldSelf.className)
              suspend:
                description: >-
                  Start no more syncs. What is indexed keeps being served, until it is `maxStale`
                  old.
                type: boolean
            required:
            - access
            - sources
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              cells:
                description: What the operator knows of each cell.
                items:
                  properties:
                    claimUid:
                      description: The claim that `history` is about.
                      type: string
                    downSince:
                      description: Since when it has had no ready search pod, if it has a replica.
                      format: date-time
                      nullable: true
                      type: string
                    history:
                      description: What the next sync is scheduled from.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    joined:
                      description: >-
                        The generation of the spec that added it, or 0 if it has been there from the
                        start.
                      format: int64
                      type: integer
                    lastRun:
                      description: The last Job that ended.
                      nullable: true
                      properties:
                        end:
                          description: "`Clean`, `Failures`, `BadManifest`, `Stopped` or `Crashed`."
                          type: string
                        job:
                          type: string
                        message:
                          description: Its last words.
                          type: string
                        number:
                          format: int64
                          type: integer
                      required:
                      - end
                      - job
                      - message
                      - number
                      type: object
                    name:
                      description: The name of the cell's claim and Deployment.
                      type: string
                    repositories:
                      description: Those of its partition.
                      nullable: true
                      properties:
                        empty:
                          description: Listed, with no commits.
                          format: int64
                          type: integer
                        failing:
                          format: int64
                          type: integer
                        hidden:
                          description: On the volume, and shown to nobody.
                          format: int64
                          type: integer
                        pending:
                          description: Listed, and waiting for a first index.
                          format: int64
                          type: integer
                        searchable:
                          format: int64
                          type: integer
                      type: object
                    state:
                      description: "`Serving`, `Down`, `CatchingUp` with another replica, `Filling` as a new partition, or `Leaving`."
                      type: string
                  required:
                  - claimUid
                  - history
                  - name
                  type: object
                type: array
              conditions:
                description: |-
                  `Ready` means searchable under this generation of the spec; `Synced` tells how the last sync went; `Scaled`
                  means that every cell of the spec serves, and no other is left.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failures:
                description: The first few sources and repositories whose last sync failed.
                items:
                  description: Something wrong, and where.
                  properties:
                    field:
                      description: A field of the resource, or the name of a source or repository.
                      type: string
                    message:
                      type: string
                  required:
                  - field
                  - message
                  type: object
                type: array
              lastIndexedTime:
                description: When the newest index was built.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              repositories:
                description: >-
                  Repositories by state. One that is failing may still be searchable from its
                  last good index.
                nullable: true
                properties:
                  empty:
                    default: 0
                    description: Listed, with no commits.
                    format: int64
                    type: integer
                  failing:
                    default: 0
                    format: int64
                    type: integer
                  hidden:
                    default: 0
                    description: On the volume, and shown to nobody.
                    format: int64
                    type: integer
                  pending:
                    default: 0
                    description: Listed, and waiting for a first index.
                    format: int64
                    type: integer
                  searchable:
                    default: 0
                    format: int64
                    type: integer
                type: object
              semantic:
                description: "How search by meaning stands: `Disabled`, `Waiting`, `Building`, `Embedding`, `ModelUnavailable`, `Failing` or `Ready`."
                nullable: true
                type: string
              switchedTime:
                description: When `topology.serving` last changed, while the number before it is still held.
                format: date-time
                nullable: true
                type: string
              sync:
                description: What syncing is doing now.
                nullable: true
                type: string
              topology:
                description: The cells that there are now. Each search pod follows this.
                nullable: true
                properties:
                  catchingUp:
                    description: New replicas, which are asked only if no other answers.
                    items:
                      type: string
                    type: array
                  held:
                    description: >-
                      Every number of partitions in force, `serving` among them. A cell holds what it
                      owns under any of them.
                    items:
                      format: int64
                      type: integer
                    type: array
                  replicas:
                    format: int64
                    type: integer
                  serving:
                    description: >-
                      The number of partitions by which calls are answered. It gives each repository
                      one owner.
                    format: int64
                    type: integer
                required:
                - held
                - replicas
                - serving
                type: object
              warnings:
                description: The first few things that work but are probably not meant.
                items:
                  description: Something wrong, and where.
                  properties:
                    field:
                      description: A field of the resource, or the name of a source or repository.
                      type: string
                    message:
                      type: string
                  required:
                  - field
                  - message
                  type: object
                type: array
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: CodeIndex
        type: object
        x-kubernetes-validations:
        - message: >-
            metadata.name must be at most 40 lower-case letters, digits and hyphens,
            starting with a letter
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
