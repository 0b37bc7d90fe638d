{{- $settings := include "plugprobe-node.settings" . | fromYaml }}
{{- $folders := include "plugprobe-node.folders" (list . $settings) | fromYamlArray }}
{{- $root := clean .Values.kubeletRoot }}
{{- $options := list }}
{{- range .Values.require }}{{ $options = append $options (print "require=" .) }}{{ end }}
{{- range .Values.exclude }}{{ $options = append $options (print "exclude=" .) }}{{ end }}
{{- range .Values.deep }}{{ $options = append $options (print "deep=" .) }}{{ end }}
{{- range .Values.probe }}{{ $options = append $options (print "probe=" .) }}{{ end }}
{{- range .Values.skipProbe }}{{ $options = append $options (print "skip-probe=" .) }}{{ end }}
{{- with .Values.forget }}{{ $options = append $options (print "forget=" .) }}{{ end }}
{{- $labels := include "plugprobe-node.labels" . -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {app: {{ quote .Release.Name }}}
  updateStrategy: {{ .Values.updateStrategy | default (dict "rollingUpdate" (dict "maxUnavailable" "10%")) | toJson }}
  template:
    metadata:
      {{- /* plugprobe knows its own pods by plugprobe/watcher. */}}
      labels: {{ merge (dict "app" .Release.Name "plugprobe/watcher" "true") (.Values.podLabels | default dict) (fromJson $labels) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      automountServiceAccountToken: {{ $settings.usesApi }}
      enableServiceLinks: false
      affinity: {{ include "plugprobe-node.affinity" . }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: plugprobe
          image: {{ quote $settings.image }}
          {{- with .Values.imagePullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args:
            - serve
            - {{ print "plugins:" (join "," $options) | quote }}
            - {{ print "--kubelet-root=" $root | quote }}
            - --interval={{ .Values.interval }}
            - --healthcheck-port={{ int .Values.port }}
            {{- if $settings.kubeletSockets }}
            - --kubelet-sockets=/host/net/unix
            {{- end }}
            {{- if .Values.podResources }}
            - {{ print "--pod-resources=" $root "/pod-resources" | quote }}
            {{- end }}
            {{- if $settings.clusterView }}
            - --cluster-view
            {{- end }}
            {{- if $settings.pluginPods }}
            - --plugin-pods
            {{- end }}
            {{- with $settings.condition }}
            - {{ print "--node-condition=" . | quote }}
            - --condition-grace={{ $.Values.conditionGrace }}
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
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            {{- /* For "plugprobe status". */}}
            - {name: HEALTHCHECK_PORT, value: "{{ int .Values.port }}"}
          ports:
            - {name: plugprobe, containerPort: {{ int .Values.port }}}
          {{- /* Other people's plugins must neither restart this pod nor hold up its rollout. The probes also tell the kubelet's version. */}}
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
            {{- range $folders }}
            - name: {{ .name }}
              mountPath: {{ .mountPath | default .path | quote }}
              readOnly: true
              {{- /* Without propagation, this pod would keep CSI volumes mounted that are staged in there. */}}
              {{- if .mayHoldVolumes }}
              mountPropagation: HostToContainer
              {{- end }}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- range $folders }}
        - {name: {{ .name }}, hostPath: {path: {{ quote .path }}, type: {{ .type | default "Directory" }}}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
