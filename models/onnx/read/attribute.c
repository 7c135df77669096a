/* SPDX-License-Identifier: MIT */
/* Reading a node's attributes, and holding them to the row of its operator. */
#include <stdio.h>

#include "onnx/operators/table.h"
#include "onnx/read/reader.h"

#define MAX_ATTRIBUTES 1000

static enum attribute_type type_of(const onnx_Attribute *message)
{
	static const enum attribute_type types[] = { OTHER, REAL,  INTEGER,  TEXT, TENSOR,
						     GRAPH, REALS, INTEGERS, TEXTS };
	uint64_t type = integer_in(&message->type);

	return type < ARRAY_SIZE(types) ? types[type] : OTHER;
}

/* A single number that is 0, or an empty text, may be left out of the file. */
static lt_status read_list(struct reader *reader, const struct list *field, bool is_single,
			   struct attribute *attribute)
{
	struct arena *arena = &reader->model->arena;
	size_t first = is_single && field->count ? field->count - 1 : 0;
	size_t count = field->count - first;
	int64_t *integers;
	double *reals;

	attribute->count = is_single ? 1 : count;
	TRY(count_size(reader, count / 16));
	if (attribute->type == INTEGER || attribute->type == INTEGERS) {
		attribute->integers = integers = NEW(arena, int64_t, attribute->count);
		for (size_t i = 0; integers && i < count; i++)
			integers[i] = ((const int64_t *)field->items)[first + i];
		return integers ? LT_OK : failed();
	}
	if (attribute->type == REAL || attribute->type == REALS) {
		attribute->reals = reals = NEW(arena, double, attribute->count);
		for (size_t i = 0; reals && i < count; i++)
			reals[i] = ((const float *)field->items)[first + i];
		return reals ? LT_OK : failed();
	}
	attribute->texts = NEW(arena, const char *, attribute->count);
	for (size_t i = 0; attribute->texts && i < attribute->count; i++) {
		attribute->texts[i] = decode_text(reader->source, arena,
						  is_single ? span_of(field) : span_at(field, i));
		if (!attribute->texts[i])
			return failed();
	}
	return attribute->texts ? LT_OK : failed();
}

static lt_status read_contents(struct reader *reader, const struct names *names,
			       const onnx_Attribute *message, struct node *node,
			       struct attribute *attribute)
{
	/* A subgraph lies in the node's graph, but sees the names where it was written. */
	const struct names inner = { node->graph,   NULL,	 names,
				     names->opsets, names->call, names->depth + 1 };

	switch (attribute->type) {
	case INTEGER:
		return read_list(reader, &message->integer, true, attribute);
	case INTEGERS:
		return read_list(reader, &message->integers, false, attribute);
	case REAL:
		return read_list(reader, &message->real, true, attribute);
	case REALS:
		return read_list(reader, &message->reals, false, attribute);
	case TEXT:
		return read_list(reader, &message->text, true, attribute);
	case TEXTS:
		return read_list(reader, &message->texts, false, attribute);
	case TENSOR:
		attribute->tensor = read_constant(reader, node->graph, span_of(&message->tensor));
		return attribute->tensor ? LT_OK : failed();
	case GRAPH:
		attribute->graph = read_graph(reader, inner, span_of(&message->graph));
		return attribute->graph ? LT_OK : failed();
	default:
		return LT_OK;
	}
}

/* Looks for the attribute `name` in a field. If it is not there, `message` gets no name. */
static lt_status find_in(struct reader *reader, const struct list *field, const char *name,
			 onnx_Attribute *message)
{
	TRY(count_size(reader, field->count / 16));
	for (size_t i = 0; i < field->count; i++) {
		const char *found;

		TRY(READ(reader, span_at(field, i), Attribute, message));
		found = decode_text(reader->source, &reader->scratch, span_of(&message->name));
		if (!found || same_text(found, name))
			return found ? LT_OK : failed();
	}
	*message = (onnx_Attribute){ 0 };
	return LT_OK;
}

/*
 * An attribute in a function may refer to one of its caller's, which may be a reference in turn.
 * This replaces `message` and `names` with those of the value. If neither the caller nor the
 * function has one, `message` gets no name.
 */
static lt_status follow_references(struct reader *reader, struct names *names,
				   onnx_Attribute *message)
{
	const struct names here = *names;
	const char *name;

	if (!span_of(&message->reference).bytes)
		return LT_OK;
	name = decode_text(reader->source, &reader->scratch, span_of(&message->reference));
	if (!name)
		return failed();
	if (!here.call)
		return fail(LT_ERR_FORMAT, "an attribute refers to \"%s\" outside a function",
			    name);
	TRY(find_in(reader, &here.call->node->attributes, name, message));
	*names = *here.call->names;
	names->depth = here.depth;
	TRY(follow_references(reader, names, message));
	if (message->name.count)
		return LT_OK;
	*names = here;
	return find_in(reader, &here.call->function->message.defaults, name, message);
}

/* Returns whether the row's list of `choices`, such as "=a|b", has `word`, or the row has none. */
static bool allows(const char *choices, const char *word)
{
	size_t length = strlen(word);

	if (*choices != '=')
		return true;
	do {
		choices++;
		if (strcspn(choices, "| ") == length && !strncmp(choices, word, length))
			return true;
		choices += strcspn(choices, "| ");
	} while (*choices == '|');
	return false;
}

/* `rule` is what follows the attribute's name and colon in the row. */
static lt_status check_rule(struct reader *reader, const struct node *node,
			    const struct attribute *attribute, const char *rule)
{
	const char *choices = rule + 1 + (rule[1] == '!');
	lt_dtype dtype;
	char number[24];

	if (attribute->type != (*rule == 'd' ? INTEGER : (enum attribute_type)rule[0]))
		return fail(LT_ERR_FORMAT, "its attribute \"%s\" has the wrong type",
			    attribute->name);
	if (*rule == 'd' && (attribute->integers[0] || rule[1] == '!'))
		return read_dtype(reader, attribute->integers[0], &dtype);
	for (size_t i = 0; *choices == '=' && i < attribute->count; i++) {
		const char *word = *rule == INTEGER ? number : attribute->texts[i];

		if (*rule == INTEGER)
			snprintf(number, sizeof(number), "%" PRId64, attribute->integers[i]);
		if (!allows(choices, word))
			TRY(note_missing(reader, "%s with %s=%s", node->op->name, attribute->name,
					 word));
	}
	return LT_OK;
}

static lt_status check_attributes(struct reader *reader, const struct node *node)
{
	const struct attribute *attributes = node->attributes.items;
	bool is_listed[MAX_ATTRIBUTES] = { 0 };

	for (const char *word = node->op->attributes ?: ""; *word; word += *word == ' ') {
		int length = (int)strcspn(word, ":");
		bool is_given = false;

		for (size_t i = 0; i < node->attributes.count; i++) {
			if (strncmp(attributes[i].name, word, length) || attributes[i].name[length])
				continue;
			is_given = is_listed[i] = true;
			TRY(check_rule(reader, node, &attributes[i], word + length + 1));
		}
		if (!is_given && word[length + 2] == '!')
			return fail(LT_ERR_FORMAT, "it lacks the attribute \"%.*s\"", length, word);
		word += strcspn(word, " ");
	}
	/* The standard keeps names that begin with two underscores for tools' own notes. */
	for (size_t i = 0; i < node->attributes.count; i++)
		if (!is_listed[i] && strncmp(attributes[i].name, "__", 2))
			TRY(note_missing(reader, "%s with the attribute %s", node->op->name,
					 attributes[i].name));
	return LT_OK;
}

lt_status read_attributes(struct reader *reader, const struct names *names,
			  const onnx_Node *message, struct node *node)
{
	if (message->attributes.count > MAX_ATTRIBUTES)
		return fail(LT_ERR_LIMIT, "it has over %d attributes", MAX_ATTRIBUTES);
	for (size_t i = 0; i < message->attributes.count; i++) {
		struct attribute attribute, *kept;
		struct names origin = *names;
		onnx_Attribute given;

		TRY(READ(reader, span_at(&message->attributes, i), Attribute, &given));
		attribute = (struct attribute){ read_text(reader, &given.name) };
		if (!attribute.name || follow_references(reader, &origin, &given))
			return failed();
		attribute.type = type_of(&given);
		/* Of an unknown operator only the subgraphs matter, for what they too may lack. */
		if (!given.name.count || (!node->op && attribute.type != GRAPH))
			continue;
		TRY(read_contents(reader, &origin, &given, node, &attribute));
		kept = list_extend(&reader->model->arena, &node->attributes, 1, sizeof(*kept));
		if (!kept)
			return failed();
		*kept = attribute;
	}
	return node->op ? check_attributes(reader, node) : LT_OK;
}
