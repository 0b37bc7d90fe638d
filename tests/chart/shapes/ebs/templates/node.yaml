{{ include "node" (dict "Name" "ebs" "Values" (deepCopy .Values)) }}
