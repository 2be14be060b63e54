# Teaches a base model to answer and stop: LoRA at ZeRO stage 3 on two CPU ranks. docs/guide/tutorial.md goes through it.
# From the checkout: build/bin/zerocc train examples/chat-lora.yaml

model_name_or_path: HuggingFaceTB/SmolLM2-135M
finetuning_type: lora
lora_rank: 8
lora_target: all

data: examples/chats.jsonl
template: chatml
default_system: You keep the lighthouse.
cutoff_len: 64

deepspeed: examples/zero3.json
target: cpu
world_size: 2
per_device_train_batch_size: 2

learning_rate: 2.0e-3
warmup_steps: 2
num_train_epochs: 12
logging_steps: 6
output_dir: build/chat/adapter
