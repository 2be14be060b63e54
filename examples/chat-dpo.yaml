# Teaches the tuned chat model to admit what it does not know: DPO with LoRA. docs/guide/preferences.md goes through it.
# From the checkout, after the tutorial: build/bin/zerocc train examples/chat-dpo.yaml

model_name_or_path: build/chat/merged
stage: dpo
pref_beta: 0.1
pref_ftx: 1.0
finetuning_type: lora

data: examples/pairs.jsonl
cutoff_len: 64

deepspeed: examples/zero3.json
target: cpu
world_size: 2
per_device_train_batch_size: 2

learning_rate: 2.0e-3
num_train_epochs: 6
logging_steps: 4
output_dir: build/chat/aligned
