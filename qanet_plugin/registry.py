"""Imports every module that registers something with AllenNLP."""

# ruff: noqa: F401
import qanet_plugin.commands.answer
import qanet_plugin.commands.archives
import qanet_plugin.commands.configs
import qanet_plugin.commands.scoring
import qanet_plugin.commands.stock
import qanet_plugin.commands.teaching
import qanet_plugin.data.indexers
import qanet_plugin.data.loader
import qanet_plugin.data.reader
import qanet_plugin.data.running_text
import qanet_plugin.data.tokens
import qanet_plugin.data.vocabularies
import qanet_plugin.metrics.squad_v2
import qanet_plugin.models.ensemble
import qanet_plugin.models.finetuned
import qanet_plugin.models.from_files
import qanet_plugin.models.pretrained_reader
import qanet_plugin.models.read_verify
import qanet_plugin.models.span_reader
import qanet_plugin.models.verified_reader
import qanet_plugin.models.verifier_lm
import qanet_plugin.modules.attention
import qanet_plugin.modules.encoders.lstm
import qanet_plugin.modules.encoders.qanet_blocks
import qanet_plugin.modules.features.close_matches
import qanet_plugin.modules.features.match_features
import qanet_plugin.modules.verifier.pooled
import qanet_plugin.predictors.span_reader
import qanet_plugin.training.checkpointer
import qanet_plugin.training.evaluator
import qanet_plugin.training.moving_average
import qanet_plugin.training.optimizers
import qanet_plugin.training.schedule
import qanet_plugin.training.trainer
import qanet_plugin.training.tune_threshold
