// The table of other trainers' flags that zerocc recognises.

#include "compiler/config/ForeignFlags.h"

namespace zerocc {

std::span<const ForeignFlags> foreignFlags() {
  using enum ForeignFlags::Use;
  // clang-format off
  static const std::vector<ForeignFlags> flags{
    {Translated, {"warmup_ratio"}, "`--warmup_steps` as a fraction, unless that is above 0"},
    {Translated, {"data_seed"}, "`--seed`, which also orders the rows; the two must not differ"},
    {Translated, {"ddp_timeout"}, "`--timeout`"},
    {Translated, {"disable_shuffling"}, "`--shuffle false`"},
    {Translated, {"disable_gradient_checkpointing"}, "`--gradient_checkpointing false`"},
    {Translated, {"use_cpu", "no_cuda"}, "`--target cpu`"},
    {Translated, {"full_determinism"}, "`--reproducible`"},
    {Translated, {"new_special_tokens"}, "`--add_special_tokens`"},
    {Translated, {"do_eval"}, "`--do_train false`, in a job with `dataset`, `eval_dataset` or `stage` and no `do_train`"},
    {Translated, {"metric_for_best_model", "greater_is_better"}, "the lowest `eval_loss`; any other choice is refused"},
    {Translated, {"export_*"}, "`zerocc merge` takes `export_dir` as `-o`, and keeps the model's shards and types"},
    {Translated, {"eval_strategy", "evaluation_strategy", "logging_strategy"},
     "`--eval_steps` or `--logging_steps`; `epoch` needs a whole `--num_train_epochs` and no `--max_steps`"},

    {Harmless, {"flash_attn", "enable_liger_kernel", "use_liger_kernel", "liger_kernel_config", "use_unsloth", "use_unsloth_gc",
                "use_v1_kernels", "use_reentrant_gc", "gradient_checkpointing_kwargs", "torch_compile*", "tf32",
                "torch_empty_cache_steps", "half_precision_backend", "upcast_layernorm", "upcast_lmhead_output", "low_cpu_mem_usage", "offload_folder",
                "quantization_device_map", "fp8_enable_fsdp_float8_all_gather"},
     "the compiler chooses kernels and memory"},
    {Harmless, {"ddp_backend", "ddp_broadcast_buffers", "ddp_bucket_cap_mb", "ddp_find_unused_parameters", "ddp_static_graph"},
     "the plan holds all communication"},
    {Harmless, {"preprocessing_num_workers", "overwrite_cache", "use_fast_tokenizer", "data_shared_file_system", "buffer_size",
                "remove_unused_columns", "label_names", "length_column_name", "dataloader_num_workers", "dataloader_pin_memory",
                "dataloader_persistent_workers", "dataloader_prefetch_factor", "dataloader_multiprocessing_context",
                "dataloader_in_order"},
     "data is tokenised once and mapped"},
    {Harmless, {"per_device_eval_batch_size", "eval_accumulation_steps", "prediction_loss_only",
                "eval_do_concat_batches", "eval_use_gather_object", "batch_eval_metrics", "include_for_metrics",
                "bf16_full_eval", "fp16_full_eval"},
     "evaluation gives the loss, in the training type and micro-batch, whenever it has data"},
    {Harmless, {"logging_first_step", "logging_nan_inf_filter", "log_level", "log_level_replica", "log_on_each_node",
                "project", "skip_memory_metrics", "print_param_status",
                "include_num_input_tokens_seen", "include_tokens_per_second", "include_effective_tokens_per_second"},
     "every step is in `metrics.jsonl`"},
    {Harmless, {"save_safetensors", "restore_callback_states_from_checkpoint", "enable_jit_checkpoint"},
     "weights are always safetensors, and SIGTERM always saves"},
    {Harmless, {"trust_remote_code"}, "no code of a model is run"},
    {Harmless, {"use_cache", "use_kv_cache", "infer_backend", "infer_dtype", "do_sample", "temperature", "top_p", "top_k",
                "num_beams", "eval_num_beams", "max_length", "max_new_tokens", "repetition_penalty", "length_penalty",
                "skip_special_tokens", "generation_*", "vllm_*", "sglang_*"},
     "they concern generating"},
    {Harmless, {"ray_*", "resources_per_worker", "placement_strategy", "master_addr", "master_port"},
     "they steer Ray, which LLaMA-Factory also uses only under `USE_RAY`"},
    {Harmless, {"freeze_vision_tower", "freeze_multi_modal_projector", "freeze_language_model",
                "oft_*", "module_dropout", "pissa_iter", "pissa_convert", "loraplus_lr_embedding", "galore_*",
                "apollo_*", "badam_*", "asft_alpha", "eaft_alpha", "ppo_*",
                "reward_model*", "kt_*", "hyper_parallel_*", "megatron_bridge_args", "fsdp_*", "image_*",
                "video_*", "audio_sampling_rate", "crop_to_patches", "use_audio_in_video", "media_dir",
                "init_special_tokens", "hub_*", "swanlab_*", "trackio_*",
                "profiler_*", "profile_modules"},
     "they tune something that is itself refused or warned of"},

    {Unheeded, {"use_swanlab", "compute_accuracy", "debug", "enable_torch_profiler"}, "see metrics.jsonl and --profile instead"},
    {Unheeded, {"eval_on_start", "eval_delay", "eval_on_each_dataset"}, "all evaluation data is evaluated together, every --eval_steps"},
    {Unheeded, {"save_on_each_node"}, "a checkpoint is in one shared folder"},
    {Unheeded, {"push_to_hub"}, "upload the output with `hf upload`"},
    {Unheeded, {"cache_dir"}, "set HF_HUB_CACHE instead"},
    {Unheeded, {"hf_hub_token", "ms_hub_token", "om_hub_token"}, "set HF_TOKEN instead"},
    {Unheeded, {"auto_find_batch_size"}, "a plan that does not fit is refused, with sizes that do"},
    {Unheeded, {"fp8_backend"}, "--fp8 has one recipe, with a scale for each tensor", {"auto"}},
    {Unheeded, {"group_by_length", "sortish_sampler"}, "rows are shuffled whatever their length"},

    {Unsupported, {"do_predict", "predict_with_generate"}, "generating text"},
    {Unsupported, {"pure_bf16"}, "keeping 16-bit masters"},
    {Unsupported, {"pissa_init", "create_new_adapter"}, "this variant of LoRA"},
    {Unsupported, {"use_galore", "use_apollo", "use_badam", "use_adam_mini", "optim_args", "optim_target_modules"},
     "an optimizer other than AdamW outside a DeepSpeed config"},
    {Unsupported, {"use_dft_loss", "use_asft_loss", "use_eaft_loss", "label_smoothing_factor"}, "a loss other than cross-entropy"},
    {Unsupported, {"ld_alpha", "pref_bco_weight"}, "this variant of DPO"},
    {Unsupported, {"ref_model_adapters", "ref_model_quantization_bit"}, "a reference that is held otherwise than the model"},
    {Unsupported, {"average_tokens_across_devices"}, "averaging each rank's own mean loss", {"true"}},
    {Unsupported, {"rope_scaling", "shift_attn", "mixture_of_depths", "use_llama_pro"}, "changing the model outside its config.json"},
    {Unsupported, {"new_special_tokens_config"}, "starting new tokens from their descriptions"},
    {Unsupported, {"split_special_tokens"}, "splitting special tokens"},
    {Unsupported, {"model_revision", "adapter_folder"}, "fetching a branch or subfolder from the hub", {"main"}},
    {Unsupported, {"streaming"}, "streaming data"},
    {Unsupported, {"train_sampling_strategy"}, "another order of the rows", {"random"}},
    {Unsupported, {"ignore_pad_token_for_loss"}, "a loss on padding", {"true"}},
    {Unsupported, {"tool_format", "preserve_thinking"}, "changing the chat template"},
    {Unsupported, {"fsdp", "accelerator_config", "parallelism_config", "use_kt", "use_mca", "use_megatron_bridge",
                   "use_hyper_parallel"},
     "another training engine"},
  };
  // clang-format on
  return flags;
}

} // namespace zerocc
