{{- if and .Values.removeTaint (not .Values.require) }}
  {{- fail "removeTaint needs require, as in --set 'require={gpu.example.com}': a new node has no plugins yet, and so none that fail" }}
{{- end }}
{{- $usesApi := or .Values.nodeCondition .Values.removeTaint .Values.clusterView }}
{{- $root := clean .Values.kubeletRoot }}
{{- $options := list }}
{{- range .Values.require }}{{ $options = append $options (print "require=" .) }}{{ end }}
{{- range .Values.exclude }}{{ $options = append $options (print "exclude=" .) }}{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app: {{ quote .Release.Name }}}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app: {{ quote .Release.Name }}}
    spec:
      {{- if $usesApi }}
      serviceAccountName: {{ .Release.Name }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: plugprobe
          image: {{ if $usesApi }}{{ quote .Values.clusterImage }}{{ else }}{{ quote .Values.image }}{{ end }}
          args:
            - serve
            - {{ print "plugins:" (join "," $options) | quote }}
            - {{ print "--kubelet-root=" $root | quote }}
            - --interval={{ .Values.interval }}
            - --healthcheck-port={{ int .Values.port }}
            {{- if .Values.kubeletSockets }}
            - --kubelet-sockets=/host/net/unix
            {{- end }}
            {{- if .Values.podResources }}
            - {{ print "--pod-resources=" $root "/pod-resources" | quote }}
            {{- end }}
            {{- if .Values.clusterView }}
            - --cluster-view
            {{- end }}
            {{- with .Values.nodeCondition }}
            - {{ print "--node-condition=" . | quote }}
            {{- end }}
            {{- with .Values.removeTaint }}
            - {{ print "--remove-taint=" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: plugprobe, containerPort: {{ int .Values.port }}}
          {{- /* Other people's plugins must neither restart this pod nor hold up its rollout. */}}
          livenessProbe:
            httpGet: {port: plugprobe, path: /ping}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {port: plugprobe, path: /ping}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson (.Values.resources | default dict) }}
          securityContext: {{ toJson (.Values.securityContext | default dict) }}
          volumeMounts:
            - {name: registry, mountPath: {{ print $root "/plugins_registry" | quote }}, readOnly: true}
            - {name: device-plugins, mountPath: {{ print $root "/device-plugins" | quote }}, readOnly: true}
            {{- /* CSI volumes are staged in there. Without propagation, this pod would keep them mounted. */}}
            - {name: plugins, mountPath: {{ print $root "/plugins" | quote }}, readOnly: true, mountPropagation: HostToContainer}
            {{- if .Values.kubeletSockets }}
            - {name: sockets, mountPath: /host/net, readOnly: true}
            {{- end }}
            {{- if .Values.podResources }}
            - {name: pod-resources, mountPath: {{ print $root "/pod-resources" | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: registry, hostPath: {path: {{ print $root "/plugins_registry" | quote }}, type: Directory}}
        - {name: device-plugins, hostPath: {path: {{ print $root "/device-plugins" | quote }}, type: Directory}}
        - {name: plugins, hostPath: {path: {{ print $root "/plugins" | quote }}, type: Directory}}
        {{- if .Values.kubeletSockets }}
        - {name: sockets, hostPath: {path: /proc/1/net, type: Directory}}
        {{- end }}
        {{- if .Values.podResources }}
        - {name: pod-resources, hostPath: {path: {{ print $root "/pod-resources" | quote }}, type: Directory}}
        {{- end }}
