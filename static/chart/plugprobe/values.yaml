# Empty on purpose. The defaults are in templates/_settings.tpl, where they still apply when
# "helm upgrade --reuse-values" or a null leaves a key out. values.schema.json describes each key.
