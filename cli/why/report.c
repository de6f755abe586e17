#include "why/report.h"

#include <stdlib.h>
#include <time.h>

#include "base/escape.h"
#include "why/exhibits.h"

#define REPORT_VERSION 1
#define MOST_OTHER_JOBS 8

struct line {
    char text[ESCAPED_MAX];
};

struct report {
    const struct scene *scene;
    struct findings findings;
    struct exhibits exhibits;
    DUMP_ARRAY(line) lacking, others;
};

/* ---- Gathering ---- */

static void add_lacks(struct report *report)
{
    const struct evidence *evidence = report->scene->evidence;
    struct ranks missing = band_missing(report->scene->world);
    if (missing.count) {
        struct text text = text_over(APPEND(report->lacking)->text, sizeof(struct line));
        text_add(&text, evidence->is_live ? "no answer from " : "no dump from ");
        say_ranks(&text, missing);
    }
    free(missing.at);
    for (size_t i = 0; i < min_size(evidence->note_count, EVIDENCE_NOTES); i++)
        snprintf(APPEND(report->lacking)->text, sizeof(struct line), "%s", evidence->notes[i].text);
    if (evidence->note_count > EVIDENCE_NOTES)
        snprintf(APPEND(report->lacking)->text, sizeof(struct line), "%zu more of that kind",
                 evidence->note_count - EVIDENCE_NOTES);
}

struct when {
    char text[32];
};

static struct when when_seen(const struct scene *scene)
{
    struct when when = {""};
    struct tm local;
    if (localtime_r(&(time_t){scene->seen_at / SECOND}, &local))
        strftime(when.text, sizeof when.text, "%F %T", &local);
    return when;
}

static void add_other(struct report *report, const struct scene *scene, int64_t after)
{
    const struct dump_process *process = &scene->world->views.at->dump->process;
    struct text text = text_over(APPEND(report->others)->text, sizeof(struct line));
    struct findings findings;
    judge(scene, after, &findings);
    text_add(&text, "--pid %d (%s, %d ranks, at %s): %s", process->pid, process->program,
             scene->world->is->size, when_seen(scene).text, findings.at->sentence);
    findings_free(&findings);
}

static void choose_scene(struct report *report, const struct scenes *scenes, int64_t after)
{
    report->scene = scenes->at;
    judge(report->scene, after, &report->findings);
    for (size_t i = 1; i < scenes->count && scenes->at->evidence->is_live &&
                       report->findings.at->cause == CAUSE_HEALTHY;
         i++) {
        findings_free(&report->findings);
        judge(report->scene = &scenes->at[i], after, &report->findings);
    }
    EACH_OF (scene, *scenes)
        if (scene != report->scene && report->others.count < MOST_OTHER_JOBS)
            add_other(report, scene, after);
    if (scenes->count > MOST_OTHER_JOBS + 1)
        snprintf(APPEND(report->others)->text, sizeof(struct line), "and %zu more",
                 scenes->count - MOST_OTHER_JOBS - 1);
}

/* ---- For people ---- */

static void print_line(FILE *file, const char *lead, const char *text)
{
    fprintf(file, "%s%s\n", lead, escaped(text, FOR_TERMINAL).text);
}

static void print_band(FILE *file, const struct band *band)
{
    struct line line;
    struct text text = TEXT(line.text);
    text_add(&text, "comm \"%s\", %d rank%s", band->is->name, band->is->size,
             band->is->size > 1 ? "s" : "");
    EACH_OF (view, band->views)
        if (view->seen->failure.status) {
            text_add(&text, ", has failed with %s", covey_status_name(view->seen->failure.status));
            break;
        }
    print_line(file, "\n", line.text);
}

static void print_exhibit(FILE *file, const struct exhibit *exhibit)
{
    struct line line;
    struct text text = TEXT(line.text);
    text_add(&text, exhibit->are_own ? "its " : "");
    say_ranks(&text, exhibit->ranks);
    text_add(&text, ": %s", exhibit->state);
    if (exhibit->waited) {
        text_add(&text, exhibit->ranks.count > 1 ? ", for up to " : ", for ");
        text_add_duration(&text, exhibit->waited);
    }
    print_line(file, "  ", line.text);
}

static void print_text(FILE *file, const struct report *report)
{
    for (size_t i = 0; i < report->findings.count; i++)
        print_line(file, i ? "Also, " : "", report->findings.at[i].sentence);
    if (!report->scene->evidence->is_live)
        fprintf(file, "The latest dump is of %s.\n", when_seen(report->scene).text);
    EACH_OF (exhibit, report->exhibits) {
        if (exhibit == report->exhibits.at || exhibit->band != exhibit[-1].band)
            print_band(file, exhibit->band);
        print_exhibit(file, exhibit);
    }
    if (report->exhibits.bands_left_out)
        fprintf(file, "\n%zu more communicators have failed or wait\n",
                report->exhibits.bands_left_out);
    EACH_OF (line, report->lacking)
        print_line(file, line == report->lacking.at ? "\nLacking:\n  " : "  ", line->text);
    EACH_OF (line, report->others)
        print_line(file, line == report->others.at ? "\nOther jobs:\n  " : "  ", line->text);
}

/* ---- For programs ---- */

static void print_string(FILE *file, const char *lead, const char *text)
{
    fprintf(file, "%s\"%s\"", lead, escaped(text, FOR_JSON).text);
}

static void print_finding(FILE *file, const struct finding *finding)
{
    print_string(file, "\"verdict\": ", finding->sentence);
    print_string(file, ", \"cause\": ", cause_name(finding->cause));
    if (finding->band)
        print_string(file, ", \"comm\": ", finding->band->is->name);
    fputs(finding->band ? ", \"ranks\": [" : ", \"comm\": null, \"ranks\": [", file);
    EACH_OF (rank, finding->ranks)
        fprintf(file, "%s%d", rank == finding->ranks.at ? "" : ", ", *rank);
    fputs("]", file);
}

/* All of them, as pairs of a first and a last. */
static void print_ranges(FILE *file, struct ranks ranks)
{
    ranks_sort(ranks);
    for (size_t first = 0, end; first < ranks.count; first = end) {
        end = ranks_end_of_range(ranks, first);
        fprintf(file, "%s[%d, %d]", first ? ", " : "", ranks.at[first], ranks.at[end - 1]);
    }
}

static void print_json(FILE *file, const struct report *report)
{
    fputs("{", file);
    print_finding(file, report->findings.at);
    fprintf(file, ",\n \"version\": %d, \"size\": %d,\n \"also\": [", REPORT_VERSION,
            report->scene->world->is->size);
    for (size_t i = 1; i < report->findings.count; i++) {
        fputs(i > 1 ? ",\n  {" : "\n  {", file);
        print_finding(file, &report->findings.at[i]);
        fputs("}", file);
    }
    fputs("],\n \"evidence\": [", file);
    EACH_OF (exhibit, report->exhibits) {
        print_string(file, exhibit == report->exhibits.at ? "\n  {\"comm\": " : ",\n  {\"comm\": ",
                     exhibit->band->is->name);
        fputs(exhibit->are_own ? ", \"ranges_in_comm\": [" : ", \"ranges\": [", file);
        print_ranges(file, exhibit->ranks);
        print_string(file, "], \"state\": ", exhibit->state);
        fprintf(file, ", \"seconds\": %.3f}", (double)exhibit->waited / SECOND);
    }
    fputs("],\n \"lacking\": [", file);
    EACH_OF (line, report->lacking)
        print_string(file, line == report->lacking.at ? "" : ", ", line->text);
    fputs("],\n \"other_jobs\": [", file);
    EACH_OF (line, report->others)
        print_string(file, line == report->others.at ? "" : ", ", line->text);
    fputs("]}\n", file);
}

bool report_print(FILE *file, const struct scenes *scenes, int64_t after, bool as_json)
{
    struct report report = {0};
    choose_scene(&report, scenes, after);
    report.exhibits = exhibits_list(report.scene, &report.findings);
    add_lacks(&report);
    (as_json ? print_json : print_text)(file, &report);
    bool is_healthy = report.findings.at->cause == CAUSE_HEALTHY;
    findings_free(&report.findings);
    exhibits_free(&report.exhibits);
    free(report.lacking.at);
    free(report.others.at);
    return is_healthy;
}
