/* SPDX-License-Identifier: MIT */
/* Writing small ONNX models, field by field. Nothing here uses the heap. */
#ifndef LT_TESTS_ONNX_BYTES_H
#define LT_TESTS_ONNX_BYTES_H

#include <stdint.h>
#include <string.h>

struct message {
	size_t size;
	uint8_t data[1024];
};

static inline void put_varint(struct message *message, uint64_t value)
{
	for (; value > 127; value >>= 7)
		message->data[message->size++] = (uint8_t)(value | 128);
	message->data[message->size++] = (uint8_t)value;
}

static inline void put_number(struct message *message, int field, int64_t value)
{
	put_varint(message, field << 3);
	put_varint(message, value);
}

static inline void put_bytes(struct message *message, int field, const void *data, size_t size)
{
	put_varint(message, field << 3 | 2);
	put_varint(message, size);
	memcpy(message->data + message->size, data, size);
	message->size += size;
}

static inline void put_message(struct message *message, int field, const struct message *inner)
{
	put_bytes(message, field, inner->data, inner->size);
}

/* Adds a text for each word. */
static inline void put_words(struct message *message, int field, const char *words)
{
	for (size_t length; (length = strcspn(words, " "));
	     words += length + (words[length] == ' '))
		put_bytes(message, field, words, length);
}

static inline void put_node(struct message *graph, const char *outputs, const char *type,
			    const char *inputs)
{
	struct message node = { 0 };

	put_words(&node, 1, inputs);
	put_words(&node, 2, outputs);
	put_words(&node, 4, type);
	put_message(graph, 1, &node);
}

/* Adds an f32 weight [2, 2]. */
static inline void put_weight(struct message *graph, const char *name, const float *values)
{
	struct message tensor = { 0 };

	put_number(&tensor, 1, 2);
	put_number(&tensor, 1, 2);
	put_number(&tensor, 2, 1);
	put_words(&tensor, 8, name);
	put_bytes(&tensor, 9, values, 4 * sizeof(*values));
	put_message(graph, 5, &tensor);
}

enum port_field { AS_INPUT = 11, AS_OUTPUT = 12 };

/* Adds an input or an output of f32 ["rows", 2]. */
static inline void put_port(struct message *graph, enum port_field field, const char *name)
{
	static const uint8_t type[] =
		"\x0a\x10\x08\x01\x12\x0c\x0a\x06\x12\x04rows\x0a\x02\x08\x02";
	struct message port = { 0 };

	put_words(&port, 1, name);
	put_bytes(&port, 2, type, sizeof(type) - 1);
	put_message(graph, field, &port);
}

static inline struct message model_of(const struct message *graph)
{
	struct message model = { 0 }, opset = { 0 };

	put_number(&opset, 2, 13);
	put_number(&model, 1, 8);
	put_message(&model, 7, graph);
	put_message(&model, 8, &opset);
	return model;
}

/*
 * With the inputs x and "text", the outputs are y = relu(x @ [[1, 2], [3, -4]] + text), and a copy
 * of "text" that has the same name.
 */
static inline struct message layer_model(void)
{
	struct message graph = { 0 };

	put_weight(&graph, "w", (float[]){ 1, 2, 3, -4 });
	put_node(&graph, "product", "MatMul", "x w");
	put_node(&graph, "sum", "Add", "product text");
	put_node(&graph, "shape", "Shape", "x");
	put_node(&graph, "same", "Reshape", "sum shape");
	put_node(&graph, "y", "Relu", "same");
	put_port(&graph, AS_INPUT, "x");
	put_port(&graph, AS_INPUT, "text");
	put_port(&graph, AS_OUTPUT, "y");
	put_port(&graph, AS_OUTPUT, "text");
	return model_of(&graph);
}

/*
 * Gives y = 2 * x for the elements of x that are not zero, which is a shape that depends on values.
 */
static inline struct message filter_model(void)
{
	struct message graph = { 0 };

	put_node(&graph, "twice", "Add", "x x");
	put_node(&graph, "columns", "NonZero", "twice");
	put_node(&graph, "places", "Transpose", "columns");
	put_node(&graph, "y", "GatherND", "twice places");
	put_port(&graph, AS_INPUT, "x");
	put_port(&graph, AS_OUTPUT, "y");
	return model_of(&graph);
}

#endif
